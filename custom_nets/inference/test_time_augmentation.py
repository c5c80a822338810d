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
from custom_nets.core.labels import REGIONS
from custom_nets.core.morphology import bounding_box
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
        for draw in range(-(-self.draws // members)):
            random = np.random.RandomState([self.seed, index, draw])
            warp, flips = draw_warp(random, augmentation), draw_flips(random, augmentation)
            # The field grows to hold the turned brain, so that no part of it goes unseen.
            field = tuple(np.ceil(abs(np.linalg.inv(warp)) @ brain.shape - 1e-6).astype(int).tolist())
            turned = warp_volumes(torch.cat([image, brain[None]]), warp, field)
            box = bounding_box((turned[-1] >= 0.5).cpu().numpy())
            inside, generator = turned[-1][box] >= 0.5, torch.Generator().manual_seed(random.randint(2**31 - 1))
            noise = torch.randn(len(image), *inside.shape, generator=generator).to(image.device)
            present = image.flatten(1).any(1)[:, None, None, None]
            noisy = (turned[:-1][:, *box] + noise * deviation) * inside * present

            answer = torch.zeros(len(REGIONS) + 1, *field, device=image.device)
            answer[:-1][:, *box], answer[-1][box] = _flipped_pass(member, noisy, flips) * inside, inside
            back = warp_volumes(answer, np.linalg.inv(warp), tuple(brain.shape))
            yield (back[:-1] / back[-1].clamp(min=1e-3)).clamp_(max=1), back[-1] > 1e-3
