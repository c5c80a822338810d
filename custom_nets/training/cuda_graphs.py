"""Replaying a training step as a CUDA graph. A compact network's kernels are shorter than Python's calls to them."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# Torch records one graph at a time, and graphs that share memory must be queued one at a time.
_QUEUE = threading.Lock()


class Replayed:
    """A ``function`` of tensors that makes the same calls every time, on tensors of the same shapes.

    It runs on a stream of its own, beside the work on the next patches. The first call also records it.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device) -> None:
        self.function, self.device = function, device
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        stream, pool = _stream_and_pool(self.device)
        with _QUEUE, torch.cuda.stream(stream):
            stream.wait_stream(torch.cuda.default_stream(self.device))
            if self._graph is None:
                outputs = self._run_and_record(inputs, stream, pool)
            else:
                for recorded, given in zip(self._inputs, inputs, strict=True):
                    recorded.copy_(given)
                self._graph.replay()
                # A copy, because the next graph will use the same memory.
                outputs = list(torch._foreach_mul(self._outputs, 1))
            finished = stream.record_event()
        finished.synchronize()
        for output in outputs:
            output.record_stream(torch.cuda.default_stream(self.device))
        return outputs

    def _run_and_record(self, inputs: Sequence[Tensor], stream: torch.cuda.Stream, pool: Any) -> list[Tensor]:
        self._inputs = [each.to(self.device, copy=True) for each in inputs]
        self._graph = torch.cuda.CUDAGraph()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            outputs = list(self.function(*self._inputs))
            with torch.cuda.graph(self._graph, pool, stream, capture_error_mode="thread_local"):
                self._outputs = list(self.function(*self._inputs))
        return outputs


@functools.cache
def _stream_and_pool(device: torch.device) -> tuple[torch.cuda.Stream, Any]:
    """The graphs of one GPU share both, so that seven networks need the memory of one."""
    return torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
