"""Cutting an augmented training patch from a cached case."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.networks.member import Augmentation
from custom_nets.studies.sequences import SEQUENCES
from custom_nets.training.cache import CachedCase, regions_from_depth
from custom_nets.transforms.geometry import draw_flips, draw_warp, warped

# A core that enhances less than this is rare, and typical of low-grade tumours.
_FAINT_ENHANCEMENT = 0.15


class PatchSampler:
    """
    Args:
        size: of a patch, in voxels.
        tumour_share: of patches that lie on the tumour; the others lie anywhere, and teach what is healthy.
        warp_share: of patches that are rotated and zoomed.
        low_grade_weight: how many times as often a case is drawn if it is listed as LGG or hardly enhances.
        augmentation: the fields of :class:`Augmentation`.
    """

    def __init__(
        self,
        size: Sequence[int],
        tumour_share: float,
        warp_share: float,
        low_grade_weight: float,
        augmentation: Mapping[str, Any],
    ) -> None:
        self.size, self.tumour_share, self.warp_share = np.array(size), tumour_share, warp_share
        self.low_grade_weight, self.augmentation = low_grade_weight, Augmentation(**augmentation)

    def weight(self, case: CachedCase, network: int) -> float:
        """How often the case is drawn, relative to others, for one of a member's networks."""
        low_grade = case.study.grade == "LGG" or case.enhancing_share < _FAINT_ENHANCEMENT
        return self.low_grade_weight if low_grade else 1.0

    def suffices(self, labels: Tensor) -> bool:
        """Whether a batch with these labels is worth a step."""
        return True

    def __call__(self, case: CachedCase, network: int, random: np.random.RandomState) -> dict[str, Tensor]:
        """``image`` (4, x, y, z), ``label`` (3, x, y, z) from 0 to 1, and ``brain`` (1, x, y, z)."""
        volumes = case.volumes()
        if random.random() < self.tumour_share and (regions := case.landmarks()):
            points = regions[random.randint(len(regions))]
            centre = points[random.randint(len(points))] + (random.uniform(-0.35, 0.35, 3) * self.size).astype(int)
        else:
            centre = random.randint(0, volumes.shape[1:])
        return self.cut(volumes, fitted_inside(centre, self.size, volumes.shape[1:]), self.size, random)

    def cut(
        self, volumes: np.ndarray, centre: np.ndarray, size: np.ndarray, random: np.random.RandomState
    ) -> dict[str, Tensor]:
        warp = draw_warp(random, self.augmentation) if random.random() < self.warp_share else None
        block = _block(volumes, centre, size if warp is None else np.ceil(abs(warp) @ size).astype(int) + 2)
        patch = torch.cat([block[:-1], regions_from_depth(block[-1]).to(block.dtype)])
        if warp is not None:
            patch = warped(patch, warp, tuple(size.tolist()))
        patch = patch.flip([axis + 1 for axis in draw_flips(random, self.augmentation)])
        image, label = patch[: len(SEQUENCES)], patch[len(SEQUENCES) :]
        return {"image": image, "label": label, "brain": image.abs().sum(0, keepdim=True) > 0}


def fitted_inside(centre: np.ndarray, size: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The nearest centre at which the patch lies within ``shape``; the middle, along an axis where it cannot."""
    lowest, highest = size // 2, np.array(shape) - size + size // 2
    return np.where(lowest <= highest, np.clip(centre, lowest, highest), np.array(shape) // 2)


def _block(volumes: np.ndarray, centre: np.ndarray, size: np.ndarray) -> Tensor:
    """float32 (channels, *size) around ``centre``, with zeros beyond the volumes."""
    start = centre - size // 2
    low, high = np.maximum(start, 0), np.minimum(start + size, volumes.shape[1:])
    block = torch.zeros(len(volumes), *size.tolist())
    block[:, *map(slice, low - start, high - start)] = torch.from_numpy(np.array(volumes[:, *map(slice, low, high)]))
    return block
