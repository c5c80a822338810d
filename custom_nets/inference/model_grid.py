"""From a study's files to the networks' input, and from their output back to the study's own voxel size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional as F

from custom_nets.core.memory import return_freed_memory
from custom_nets.core.options import switch
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.keys import StudyData
from custom_nets.networks.ensemble import PREPROCESSING
from custom_nets.studies.checks.plausibility import check_scan
from custom_nets.studies.reading.scan import Scan, read_scan


def resize(volumes: Tensor, size: Sequence[int]) -> Tensor:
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

    def __call__(self, data: StudyData) -> StudyData:
        return {**data, "scan": read_scan(data["study"])}


class CheckScand(Transform):
    """Refuses a ``scan`` that is surely implausible, and adds lesser findings to its review reasons."""

    def __init__(self, skip: bool = False) -> None:
        self.skip = switch(skip, "--skip_checks")

    def __call__(self, data: StudyData) -> StudyData:
        # Only the checks need the foregrounds.
        return {**data, "scan": replace(check_scan(data["scan"], self.skip), foregrounds={})}


class ToModelGridd(Transform):
    """Makes ``image`` (4, x, y, z) at 1 mm from ``scan``."""

    def __call__(self, data: StudyData) -> StudyData:
        scan: Scan = data["scan"]
        size = model_size(scan)
        image = torch.zeros(len(SEQUENCES), *size)
        for name, voxels in scan.images.items():
            image[SEQUENCES.index(name)] = resize(torch.from_numpy(voxels)[None], size)[0]
        if size != list(scan.brain.shape):
            share = resize(torch.from_numpy(scan.brain)[None], size)
            image *= (share >= 0.5) / share.clamp(min=0.5)
        return {**data, "image": image}


class ScanMaps:
    """Maps (channels, x, y, z) that go from the model grid to the scan's only when asked: a fine scan's are large.

    Indexing gives one of them, and ``np.asarray`` all. The background is zeroed last, so the edge does not fade.
    """

    def __init__(self, maps: Tensor, scan: Scan) -> None:
        self._maps, self._brain = maps, scan.brain

    def __getitem__(self, channel: int) -> np.ndarray:
        volume = resize(self._maps[channel][None].clone(), self._brain.shape)[0].cpu().numpy()
        return np.multiply(volume, self._brain, out=volume)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self._maps)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._brain.size > self._maps.numel():  # They would fit none of the gaps that the networks have left.
            return_freed_memory()
        maps = np.empty((len(self._maps), *self._brain.shape), np.float32)
        for channel in range(len(maps)):
            maps[channel] = self[channel]
        return maps


def to_scan_grid(maps: Tensor, scan: Scan) -> np.ndarray:
    """From (channels, x, y, z) on the model grid."""
    return np.asarray(ScanMaps(maps, scan))


class ToScanGridd(Transform):
    """Makes ``probabilities`` from the CRF's ``marginals`` if there are any, and otherwise from ``fused``."""

    def __call__(self, data: StudyData) -> StudyData:
        return {**data, "probabilities": ScanMaps(data.get("marginals", data["fused"]), data["scan"])}
