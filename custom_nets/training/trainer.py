"""The engine that trains the ensemble's networks side by side."""

import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Events
from monai.engines import Trainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from custom_nets.core.options import amount, count
from custom_nets.core.prefetch import prefetch
from custom_nets.networks import AUNet
from custom_nets.training.cuda_graphs import Replayed
from custom_nets.training.datasets import PatchBatches
from custom_nets.training.losses import RegionLoss
from custom_nets.training.member_network import MemberNetwork

# A sigmoid of this logit is zero, so with a target of zero the voxel adds nothing to any loss.
_IGNORED_LOGIT = -30.0


class EnsembleTrainer(Trainer):
    """One iteration is one step of one network, in rotation.

    Threads compute the gradients of the next steps ahead, one network to a core or a GPU. The engine applies them in
    order, so the result does not depend on which thread is faster. Under ``torchrun`` each process has a batch of
    its own, and the gradients are averaged.

    Args:
        steps_per_epoch: of each network.
        schedule: a handler that sets the learning rate.
        frozen_share: the last part of the run, in which batch normalisation uses its running statistics. Otherwise a
            network relies on the statistics of a few patches, which a whole brain does not have.
        workers: processes that cut patches. ``"auto"`` leaves that to a thread unless the networks would wait, and
            to a single GPU if the cases fit on it.
    """

    def __init__(
        self,
        networks: Sequence[MemberNetwork],
        dataset: PatchBatches,
        inferer: Inferer,
        loss_function: nn.Module,
        optimizer: Optimizer,
        schedule: Any,
        max_epochs: int,
        steps_per_epoch: int,
        frozen_share: float,
        workers: int | str,
        train_handlers: Sequence[Any],
    ) -> None:
        self.networks, self.dataset, self.loss_function, self.optimizer = networks, dataset, loss_function, optimizer
        self.inferer = inferer
        self.frozen_share, on_gpu = amount(frozen_share, "--frozen_share"), networks[0].device.type == "cuda"
        gpus, cores = len({each.device for each in networks}) * on_gpu, torch.get_num_threads()
        # A second thread keeps a GPU's queue filled.
        self.side_by_side = 2 * gpus or min(len(networks), cores)
        automatic = min(8 * gpus, cores) if on_gpu else self.side_by_side // 3
        self._patches_on_gpu = workers == "auto" and gpus == 1 and dataset.fits_on(networks[0].device)
        automatic *= not self._patches_on_gpu
        self.workers = count(automatic if workers == "auto" else workers, "--workers", 0)
        steps = range(count(steps_per_epoch, "--steps_per_epoch") * len(networks))
        handlers = [schedule, *train_handlers]
        super().__init__(networks[0].device, count(max_epochs, "--epochs"), steps, handlers=handlers, decollate=False)
        self.add_event_handler(Events.STARTED, self._open_batches)

    def run(self) -> None:  # type: ignore[override]
        cores = torch.get_num_threads()
        self._pending: deque[Future] = deque()
        self._threads = ThreadPoolExecutor(self.side_by_side)
        self._step_of = functools.cache(self._compose_step)
        try:
            torch.set_num_threads(max(cores // self.side_by_side, 1))  # Each new thread takes this count too.
            super().run()
        finally:
            self._threads.shutdown(cancel_futures=True)
            self._batches: Iterator[Future] = iter(())
            torch.set_num_threads(cores)

    def _open_batches(self) -> None:
        """After the handlers, one of which may have resumed a run."""
        if self._patches_on_gpu:
            self.dataset.move_to(self.state.device)
        steps = itertools.count(self.state.iteration)
        pinned = self.state.device.type == "cuda" and not self._patches_on_gpu
        loader = DataLoader(
            self.dataset,
            None,
            sampler=steps,
            num_workers=self.workers,
            pin_memory=pinned,
            generator=torch.Generator(),
            # Python's default, a fork server, would run the user's script again in each worker.
            multiprocessing_context="fork" if self.workers and sys.platform == "linux" else None,
        )
        self._batches = prefetch(next, itertools.repeat(iter(loader)))

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        step, state = engine.state.iteration - 1, engine.state
        # Never two steps of one network at once, and none of the next epoch, which a checkpoint must not hold.
        horizon = min(step + min(len(self.networks), 2 * self.side_by_side), state.epoch * state.epoch_length)
        for ahead in range(step + len(self._pending), horizon):
            frozen = ahead + 1 > (1 - self.frozen_share) * state.max_epochs * state.epoch_length
            compute = self._step_of(self.networks[ahead % len(self.networks)], frozen)
            self._pending.append(self._threads.submit(compute, *next(self._batches).result().values()))
        network, (loss, *gradients) = self.networks[step % len(self.networks)], self._pending.popleft().result()
        if idist.get_world_size() > 1:
            _average_over_processes([loss, *gradients, *filter(torch.is_floating_point, network.module.buffers())])
        for parameter, gradient in zip(network.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {"loss": loss.item(), "member": network.member_index}

    def _compose_step(self, network: MemberNetwork, frozen: bool) -> Callable[..., list[Tensor]]:
        step = functools.partial(self._loss_and_gradients, network, frozen)
        # A plug-in may branch on its data, which a graph would not repeat.
        own_parts = isinstance(network.module, AUNet) and isinstance(self.loss_function, RegionLoss)
        return Replayed(step, network.device) if own_parts and network.device.type == "cuda" else step

    def _loss_and_gradients(
        self, network: MemberNetwork, frozen: bool, image: Tensor, label: Tensor, unknown: Tensor | None = None
    ) -> list[Tensor]:
        logits, label = self.inferer(image, network.logits, frozen), label.to(network.device)
        if unknown is not None:
            unknown = unknown.to(network.device)
            logits, label = logits.masked_fill(unknown, _IGNORED_LOGIT), label.masked_fill(unknown, 0)
        loss = self.loss_function(logits, label)
        return [loss.detach(), *torch.autograd.grad(loss, network.parameters, materialize_grads=True)]


def _average_over_processes(tensors: Sequence[Tensor]) -> None:
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    torch.distributed.all_reduce(flat)
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape) / idist.get_world_size())
