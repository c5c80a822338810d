"""The ensemble as the trainer sees it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from monai.utils import ensure_tuple
from torch import Tensor, nn

from custom_nets.errors import InputError
from custom_nets.networks import AUNet, Ensemble, load_ensemble
from custom_nets.networks.weights import CHECKPOINT_NAME, read_tensors, rebuilt
from custom_nets.options import PathLike, count, switch

# Torch's default of 0.1 averages too few patches to stand for whole brains.
_STATISTICS_MOMENTUM = 0.03


def starting_ensemble(
    network_def: Ensemble,
    finetune: bool,
    weights: PathLike | Sequence[PathLike] | None,
    bundle_root: PathLike,
    run_dir: Path | None = None,
) -> Ensemble:
    """The config's members with random weights or, to fine-tune, ``weights`` (by default the shipped ones)."""
    if weights is not None:
        return load_ensemble(weights, network_def)
    if not switch(finetune, "--finetune"):
        return network_def
    return (run_dir and _under_way(run_dir, network_def)) or load_ensemble(f"{bundle_root}/models", network_def)


def _under_way(run_dir: Path, network_def: Ensemble) -> Ensemble | None:
    """The ensemble of a fine-tuning that has begun: a later release may ship other weights than it began from."""
    stored = read_tensors(path)[0] if (path := run_dir / CHECKPOINT_NAME).exists() else {}
    if not (digests := stored.get("identity", {}).get("starting point")) or not stored["epoch"]:
        return None
    ensemble = rebuilt(stored["ensemble"], network_def)
    ensemble.load_state_dict(stored["ensemble"])
    ensemble.sources = [{"sha256": digest} for digest in digests]
    return ensemble


def _safe_in_bfloat16(network: nn.Module, patches: Tensor) -> bool:
    """Torch 2.13 gives wrong bfloat16 gradients for a kernel larger than its input, so we must know the sizes."""
    if not isinstance(network, AUNet):
        return False
    reduction = network.arguments["input_stride"] * 2 ** (len(network.arguments["widths"]) - 1)
    return min(patches.shape[2:]) >= max(4 * reduction, 16)


class Trainees(nn.Module):
    """All the members' networks. One step runs one of them, so only that one learns.

    Args:
        bfloat16: whether a CPU convolves in that format, where that is safe. The weights and the loss stay float32.

    Attributes:
        places: for each network, its member's index and its own among that member's.
        frozen_statistics: whether batch normalisation works as at inference.
    """

    def __init__(self, ensemble: Ensemble, device: torch.device, bfloat16: bool = False) -> None:
        super().__init__()
        self.in_bfloat16 = switch(bfloat16, "--bfloat16")
        self.ensemble = ensemble.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        members = enumerate(ensemble.member_list())
        self.places = [(i, j) for i, member in members for j in range(len(member.trainable_networks()))]
        self.frozen_statistics = False
        self._norms = [module for module in ensemble.modules() if isinstance(module, nn.BatchNorm3d)]
        for norm in self._norms:
            norm.momentum = _STATISTICS_MOMENTUM

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._norms:
            norm.train(mode and not self.frozen_statistics)
        return self

    def forward(self, patches: Tensor, turn: int) -> Tensor:
        """The logits of the network whose ``turn`` it is."""
        index, network = self.places[turn]
        member = self.ensemble.member_list()[index]
        patches = member.own_channels(patches).contiguous(memory_format=torch.channels_last_3d)
        trainee = member.trainable_networks()[network]
        with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16 and _safe_in_bfloat16(trainee, patches)):
            return trainee(patches)

    def fitting(self, patch_size: Sequence[int]) -> list[int]:
        """The patch size, if every network can take it."""
        multiple = math.lcm(*(getattr(member, "multiple", 1) for member in self.ensemble.members))
        sizes = [count(size, "--patch_size") for size in ensure_tuple(patch_size)]
        if len(sizes) != 3 or any(size % multiple for size in sizes):
            raise InputError(f"--patch_size is {patch_size}; give three multiples of {multiple}")
        return sizes

    def parameter_groups(self) -> list[dict[str, list[nn.Parameter]]]:
        """One for each member, so that each can have its own learning rate."""
        return [{"params": list(member.parameters())} for member in self.ensemble.members]
