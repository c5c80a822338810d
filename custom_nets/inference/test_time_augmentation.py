"""Test-time augmentation. Each kind yields a member's samples, mapped back to the image's own grid.

A sample is probabilities (3, x, y, z), with the voxels that the member saw (x, y, z) or ``None`` for all.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from custom_nets.core.errors import InputError
from custom_nets.core.memory import return_freed_memory
from custom_nets.core.options import count
from custom_nets.inference.warping import draw_flips, draw_warp, warp_volumes
from custom_nets.networks import Member

Sample = tuple[Tensor, Tensor | None]
_PAPER_NOISE = 0.05


class TestTimeAugmentation(Protocol):
    """``name`` is its value of ``--tta``, and ``fusion`` how its samples are fused by default."""

    name: str
    fusion: str

    def samples(self, member: Member, image: Tensor, index: int, members: int) -> Iterator[Sample]:
        """For the ``index``-th of so many ``members``, on ``image`` (4, x, y, z)."""


def _flipped_pass(member: Member, image: Tensor, axes: list[int]) -> Tensor:
    dims = [axis + 1 for axis in axes]
    return member(image.flip(dims)[None])[0].flip(dims) if dims else member(image[None])[0]


class OnePass:
    """No augmentation."""

    name, fusion = "none", "mean"

    def samples(self, member: Member, image: Tensor, index: int, members: int) -> Iterator[Sample]:
        yield member(image[None])[0], None


class Flips:
    """Every combination of the flips that the member was trained with: up to eight passes."""

    name, fusion = "flips", "mean"

    def samples(self, member: Member, image: Tensor, index: int, members: int) -> Iterator[Sample]:
        axes = member.augmentation.flip_axes
        for chosen in itertools.product((False, True), repeat=len(axes)):
            yield _flipped_pass(member, image, list(itertools.compress(axes, chosen))), None


class MonteCarlo:
    """Random rotations, flips, zooms and noise (Wang et al. 2019), the same for every study and run with one seed.

    Args:
        draws: N, shared out among the members in equal parts, rounded up.
        augmentation: fields of ``Augmentation`` to use in place of what each member was trained with.
    """

    name, fusion = "monte_carlo", "vote"

    def __init__(self, draws: int = 20, seed: int = 0, augmentation: Mapping[str, Any] | None = None) -> None:
        self.draws, self.seed = count(draws, "--tta_draws"), count(seed, "--seed", 0)
        self.augmentation = augmentation or {}

    def samples(self, member: Member, image: Tensor, index: int, members: int) -> Iterator[Sample]:
        augmentation, brain = replace(member.augmentation, **self.augmentation), image.abs().sum(0) > 0
        deviation = self.augmentation.get("noise", min(augmentation.noise, _PAPER_NOISE))
        if not (augmentation.flip_axes or augmentation.rotation_degrees or deviation or set(augmentation.scale) != {1}):
            raise InputError(
                "these weights were trained without augmentation, so every Monte Carlo draw would be the same; "
                "leave out --tta, or set tta_augmentation"
            )
        with_brain, surface = torch.cat([image, brain[None]]), _surface(brain.cpu().numpy())
        for draw in range(-(-self.draws // members)):
            return_freed_memory()  # Each draw's tensors have other sizes than the last one's.
            random = np.random.RandomState([self.seed, index, draw])
            warp, flips = draw_warp(random, augmentation), draw_flips(random, augmentation)
            size, centre = _turned_box(surface, warp)
            noisy, inside = _with_noise(warp_volumes(with_brain, warp, size, shift=warp @ centre), deviation, random)
            answer = torch.cat([_flipped_pass(member, noisy, flips) * inside, inside[None]])
            return_freed_memory()
            back = warp_volumes(answer, np.linalg.inv(warp), tuple(brain.shape), shift=-centre)
            yield (back[:-1] / back[-1].clamp(min=1e-3)).clamp_(max=1), back[-1] > 1e-3


def _surface(brain: np.ndarray) -> np.ndarray:
    """(n, 3): the offsets of the brain's surface from the image's centre."""
    return np.argwhere(np.diff(brain, prepend=False, append=False)) - (np.array(brain.shape) - 1) / 2


def _turned_box(surface: np.ndarray, warp: np.ndarray) -> tuple[tuple[int, ...], np.ndarray]:
    """The size of a box that holds all of the warped brain, and the offset of its centre."""
    turned = surface @ np.linalg.inv(warp).T
    low, high = turned.min(axis=0) - 1, turned.max(axis=0) + 1
    return tuple(np.rint(high - low + 1).astype(int).tolist()), (low + high) / 2


def _with_noise(turned: Tensor, deviation: float, random: np.random.RandomState) -> tuple[Tensor, Tensor]:
    """From sequences and, last, their brain's share of each voxel: the noisy sequences, and where the brain is."""
    image, inside = turned[:-1], turned[-1] >= 0.5
    generator = torch.Generator().manual_seed(random.randint(2**31 - 1))
    for volume in filter(torch.any, image):
        volume.add_(torch.randn(inside.shape, generator=generator).to(image.device), alpha=deviation).mul_(inside)
    return image, inside
