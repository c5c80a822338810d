"""Segmenting several studies at once. Workers are threads: they share the imports, and their arrays need no copying."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager
from copy import deepcopy
from typing import Any

import torch
from monai.data import Dataset
from monai.inferers import Inferer

from custom_nets.core.options import count
from custom_nets.core.prefetch import prefetch
from custom_nets.core.resources import allowed_memory, core_quota
from custom_nets.inference.keys import StudyData
from custom_nets.networks import Ensemble
from custom_nets.studies.study import Study

_BYTES_FOR_A_STUDY = 2 << 30
# One worker reads while the other keeps the GPU busy. More would only compete for its memory.
_WORKERS_FOR_A_GPU = 2


def allowed_cores() -> int:
    """Torch's own count heeds the affinity mask and ``OMP_NUM_THREADS``, but no container's quota."""
    return math.ceil(min(torch.get_num_threads(), core_quota()))


class StudyWorkers:
    """Takes each study of the ``dataset`` as far as post-processing. One that fails raises from its own future only.

    Args:
        workers: the studies at once. ``"auto"`` is one for each core, as far as the memory goes.
        output: its ``recall`` returns what it holds of a study: a ``result`` that needs no work, or a ``correction``.
    """

    def __init__(
        self,
        dataset: Dataset,
        device: torch.device,
        network: Ensemble,
        inferer: Inferer,
        postprocessing: Callable,
        workers: int | str = "auto",
        output: Any = None,
    ) -> None:
        self.dataset, self.device, self.output = dataset, device, output
        self.network, self.inferer, self.postprocessing = network, inferer, postprocessing
        if workers == "auto":
            most = allowed_cores() if device.type == "cpu" else _WORKERS_FOR_A_GPU
            # One more study is in memory while it is written.
            workers = max(min(most, allowed_memory() // _BYTES_FOR_A_STUDY - 1), 1)
        self.workers = max(min(count(workers, "--workers"), len(dataset)), 1)
        self._own, self._stopped = threading.local(), threading.Event()

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[tuple[Study, Future[StudyData]]]:
        """In the cohort's order, while :meth:`working`."""
        return zip((item["study"] for item in self.dataset.data), self._futures, strict=True)

    @contextmanager
    def working(self) -> Iterator[None]:
        """The workers share the cores. Leaving early abandons their studies, of which nothing is written yet."""
        threads = torch.get_num_threads()
        torch.set_num_threads(max(allowed_cores() // self.workers, 1))  # Each new thread takes this count too.
        self._stopped.clear()
        with closing(prefetch(self._segment, range(len(self)), self.workers)) as self._futures:
            try:
                yield
            finally:
                self._stopped.set()
                torch.set_num_threads(threads)

    def _segment(self, index: int) -> StudyData:
        recalled: StudyData = self.output.recall(self.dataset.data[index]["study"]) if self.output else {}
        if "result" in recalled:
            return recalled
        data = self.dataset[index] | recalled
        (samples,) = self.inferer(data["image"][None].to(self.device), self._own_network())
        return self.postprocessing({**data, "samples": samples})

    def _own_network(self) -> Ensemble:
        """A network may keep state during a pass, as the cascade's do."""
        if not hasattr(self._own, "network"):
            self._own.network = deepcopy(self.network)
            for module in self._own.network.modules():
                module.register_forward_pre_hook(self._end_if_stopped)
        return self._own.network

    def _end_if_stopped(self, *_: Any) -> None:
        if self._stopped.is_set():
            raise CancelledError
