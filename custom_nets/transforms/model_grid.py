"""From a study's files to the networks' input, and from their output back to the study's own voxel size."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform, Transform
from torch import Tensor
from torch.nn import functional as F

from custom_nets.networks.ensemble import PREPROCESSING
from custom_nets.options import switch
from custom_nets.studies.checks import checked
from custom_nets.studies.scan import Scan, read_scan
from custom_nets.studies.sequences import SEQUENCES

Data = dict[Hashable, Any]


def resized(volumes: Tensor, size: Sequence[int]) -> Tensor:
    """(channels, x, y, z) over the same extent with ``size`` voxels, by linear interpolation."""
    if tuple(volumes.shape[1:]) == tuple(size):
        return volumes
    batch = volumes.float()[None]
    # Interpolation alone would skip voxels where an axis shrinks by more than half.
    pooled = [new * 2 if old > new * 2 else old for old, new in zip(batch.shape[2:], size, strict=True)]
    if pooled != list(batch.shape[2:]):
        batch = F.interpolate(batch, pooled, mode="area")
    return F.interpolate(batch, tuple(size), mode="trilinear")[0]


def model_size(scan: Scan) -> list[int]:
    """The model's grid has so many voxels over the extent of the scan's frame."""
    return np.rint(scan.frame.spacing * scan.brain.shape / PREPROCESSING["spacing_mm"]).astype(int).tolist()


class ReadScand(Transform):
    """Reads ``study`` as ``scan``: one grid, RAS, cropped to the brain, each sequence z-scored."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        return {**data, "scan": read_scan(data["study"])}


class CheckScand(Transform):
    """Refuses a ``scan`` that is surely implausible, and notes lesser doubts in it."""

    def __init__(self, skip: bool = False) -> None:
        self.skip = switch(skip, "--skip_checks")

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        return {**data, "scan": checked(data["scan"], self.skip)}


class ToModelGridd(Transform):
    """Makes ``image`` (4, x, y, z) at 1 mm from ``scan``, and resizes boolean ``truth`` regions if there are any."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        scan: Scan = data["scan"]
        size = model_size(scan)
        absent = np.zeros(scan.brain.shape, np.float32)
        image = torch.from_numpy(np.stack([scan.images.get(name, absent) for name in SEQUENCES]))
        if size != list(scan.brain.shape):
            share = resized(torch.from_numpy(scan.brain)[None], size)
            image = resized(image, size) * ((share >= 0.5) / share.clamp(min=0.5))
        truth: Data = {"truth": resized(data["truth"], size) >= 0.5} if "truth" in data else {}
        return {**data, "image": image, **truth}


class FromModelGridd(MapTransform):
    """Resizes probabilities or maps (channels, x, y, z), or a dict of them, to ``scan``, as NumPy arrays.

    Outside the brain they become zero, after the resizing, so that the brain's edge does not fade.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        result, brain = dict(data), data["scan"].brain

        def restored(maps: Tensor | dict[str, Tensor]) -> Any:
            if isinstance(maps, dict):
                return {name: restored(each) for name, each in maps.items()}
            return resized(maps, brain.shape).cpu().numpy() * brain

        for key in self.key_iterator(result):
            result[key] = restored(result[key])
        return result
