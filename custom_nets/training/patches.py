"""Cutting a training patch from a cached case."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from monai.utils import ensure_tuple
from torch import Tensor
from torch.nn import functional as F

from custom_nets.core.labels import WT
from custom_nets.core.options import count
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.warping import draw_flips, draw_warp, warp_volumes
from custom_nets.networks.member import Augmentation
from custom_nets.training.cache import CachedCase, regions_from_depth

# A core that enhances less than this is rare, and typical of low-grade tumours.
_FAINT_ENHANCEMENT = 0.15
# A patch on the tumour has a tumour voxel within this share of its size from its centre.
_OFF_CENTRE = 0.35
_ELASTIC_NODE_MM = 22


class Patch(TypedDict):
    """What the augmentations work on, in place. Every tensor is (channels, x, y, z) at 1 mm."""

    image: Tensor
    """The four sequences' z-scores."""
    scanned: Tensor
    """Boolean, for each sequence: the brain, as far as the sequence shows it. Elsewhere the networks get zero."""
    label: Tensor
    """The three regions, from 0 to 1."""
    unknown: NotRequired[Tensor]
    """Boolean, for each region: where the label does not count."""
    member: NotRequired[int]
    """The index of the member that will learn from it."""


class PatchSampler:
    """
    Args:
        size: of a patch, in voxels.
        tumour_share: of patches that lie on the tumour; the others lie anywhere, and teach what is healthy.
        warp_share: of patches that are rotated, zoomed and deformed.
        low_grade_weight: how many times as often a case is drawn if it is listed as LGG or hardly enhances.
        augmentation: the fields of :class:`Augmentation`.
        whole_tumour_weight: the same, in place of that, for a case with only the whole tumour labelled.
        elastic_mm: the standard deviation of a smooth random displacement.
    """

    def __init__(
        self,
        size: Sequence[int],
        tumour_share: float,
        warp_share: float,
        low_grade_weight: float,
        augmentation: Mapping[str, Any],
        whole_tumour_weight: float = 1.0,
        elastic_mm: float = 0.0,
    ) -> None:
        self.size = np.array([count(each, "--patch_size") for each in ensure_tuple(size)])
        self.tumour_share, self.warp_share, self.elastic_mm = tumour_share, warp_share, elastic_mm
        self.low_grade_weight, self.whole_tumour_weight = low_grade_weight, whole_tumour_weight
        self.augmentation = Augmentation(**augmentation)

    def weight(self, case: CachedCase, network: int) -> float:
        """How often the case is drawn, relative to others, for one of a member's networks."""
        if "TC" not in case.regions:
            return self.whole_tumour_weight
        low_grade = case.study.grade == "LGG" or case.enhancing_share < _FAINT_ENHANCEMENT
        return self.low_grade_weight if low_grade else 1.0

    def suffices(self, labels: Tensor) -> bool:
        """Whether a batch with these labels is worth a step."""
        return True

    def __call__(self, case: CachedCase, network: int, random: np.random.RandomState) -> Patch:
        volumes = case.volumes()
        lowest, highest = centre_range(self.size, volumes.shape[1:])
        if random.random() < self.tumour_share and (regions := case.region_voxels()):
            voxels = regions[random.randint(len(regions))]
            voxel, reach = voxels[random.randint(len(voxels))], (_OFF_CENTRE * self.size).astype(int)
            lowest, highest = np.clip([voxel - reach, voxel + reach], lowest, highest)
        patch = self.cut(volumes, random.randint(lowest, highest + 1), self.size, random)
        # Outside the tumour there is no core, whatever the labels leave open inside it.
        patch["unknown"] = torch.zeros_like(patch["label"], dtype=torch.bool)
        patch["unknown"][len(case.regions) :] = patch["label"][WT] > 0
        return patch

    def cut(self, volumes: Tensor, centre: np.ndarray, size: np.ndarray, random: np.random.RandomState) -> Patch:
        start = centre - size // 2
        if random.random() < self.warp_share:
            warp, middle = draw_warp(random, self.augmentation), start + size / 2
            reach = abs(warp) @ size / 2 + 1 + 2 * self.elastic_mm
            stack, low, high = _read_block(volumes, np.floor(middle - reach), np.ceil(middle + reach))
            displacement = self._displacement(size, random, stack.device)
            stack = warp_volumes(stack, warp, tuple(size.tolist()), displacement, middle - (low + high) / 2)
        else:
            stack, low, high = _read_block(volumes, start, start + size)
            stack = F.pad(stack, np.c_[low - start, start + size - high][::-1].flatten().tolist())
        stack = stack.flip([axis + 1 for axis in draw_flips(random, self.augmentation)])
        image, label = stack[: len(SEQUENCES)], stack[len(SEQUENCES) :]
        return {"image": image, "label": label, "scanned": image != 0}

    def _displacement(self, size: np.ndarray, random: np.random.RandomState, device: torch.device) -> Tensor | None:
        if not self.elastic_mm:
            return None
        counts = (np.rint(size / _ELASTIC_NODE_MM).astype(int) + 2).tolist()
        nodes = torch.from_numpy(random.normal(0, self.elastic_mm, (1, 3, *counts))).float()
        nodes = nodes.to(device, non_blocking=True)
        return F.interpolate(nodes, size.tolist(), mode="trilinear", align_corners=True)[0]


def centre_range(size: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest centres at which a patch lies within ``shape``; the middle, where it cannot."""
    middle = np.array(shape) // 2
    return np.minimum(size // 2, middle), np.maximum(np.array(shape) - size + size // 2, middle)


def _read_block(volumes: Tensor, start: np.ndarray, stop: np.ndarray) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The sequences and the regions as float32 (7, x, y, z), as far as the box lies in the case, and those bounds."""
    low, high = np.clip([start, stop], 0, volumes.shape[1:]).astype(int)
    block = volumes[:, *map(slice, low, high, strict=True)]
    return torch.cat([block[:-1], regions_from_depth(block[-1]).to(block.dtype)]).float(), low, high
