"""Training patches for the cascade's nine networks, and for its multi-class variant."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.core.errors import InputError
from custom_nets.core.labels import ET, REGIONS
from custom_nets.networks import Cascade, Ensemble, MultiClassMember
from custom_nets.networks.cascade.member import BOX_MARGIN
from custom_nets.training.cache import CachedCase
from custom_nets.training.patches import Patch, PatchSampler, centre_range


class CascadePatchSampler(PatchSampler):
    """Slabs in each network's view. TNet's lie in the true tumour's box, and ENet's in the true core's.

    The label is one-hot (classes, x, y, z) over the central slices, and all zero outside the brain.

    Args:
        slices: of a slab; its height and width are the stage's ``plane``.
        low_grade_weight: applies to TNet and ENet.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        slices: int,
        warp_share: float,
        low_grade_weight: float,
        augmentation: Mapping[str, Any],
    ) -> None:
        super().__init__([slices] * 3, 0.0, warp_share, low_grade_weight, augmentation)
        member, *others = ensemble.member_list()
        if not isinstance(member, Cascade | MultiClassMember) or any(type(m) is not type(member) for m in others):
            raise InputError("the cascade's recipe trains cascades only; train other members apart, then assemble")
        self.multi_class = isinstance(member, MultiClassMember)
        stages = enumerate(member.stages())
        self.networks = [(region, stage.plane, view) for region, stage in stages for view in stage.view_nets()]

    def weight(self, case: CachedCase, network: int) -> float:
        region = self.networks[network][0]
        if REGIONS[ET if self.multi_class else region] not in case.regions:
            return 0.0
        return super().weight(case, network) * bool(case.sizes[region - 1]) if region else 1.0

    def suffices(self, labels: Tensor) -> bool:
        return bool(labels[:, 1:].any())

    def __call__(self, case: CachedCase, network: int, random: np.random.RandomState) -> Patch:
        (region, plane, view), volumes = self.networks[network], case.volumes()
        if region:
            points = case.region_voxels()[region - 1]
            low, high = np.maximum(points.min(0) - BOX_MARGIN, 0), points.max(0) + 1 + BOX_MARGIN
            volumes = volumes[:, *map(slice, low, high, strict=True)]
        axis, shape, margin = view.slice_axis, volumes.shape[1:], view.network.margin
        size = np.where(np.arange(3) == axis, self.size, plane)
        lowest, highest = centre_range(np.where(np.arange(3) == axis, 1, size), shape)
        patch = self.cut(volumes, random.randint(lowest, highest + 1), size, random)

        nested = patch["label"] if self.multi_class else patch["label"][region : region + 1]
        bounds = torch.cat([torch.ones_like(nested[:1]), nested, torch.zeros_like(nested[:1])])
        one_hot = (bounds[:-1] - bounds[1:]) * patch["scanned"].any(0)
        return {**patch, "label": one_hot.narrow(axis + 1, margin, int(size[axis]) - 2 * margin)}
