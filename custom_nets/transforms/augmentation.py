"""Training augmentations that imitate other scanners. They change z-scores (sequences, x, y, z) in place.

MONAI's bias field and contrast transforms assume positive intensities, and treat the sequences alike.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from torch import Tensor
from torch.nn import functional as F

from custom_nets.studies.sequences import SEQUENCES


class RandPerSequenced(RandomizableTransform):
    """Changes each sequence of ``image`` with probability ``prob``, by its own random amount."""

    def __init__(self, prob: float, strength: float) -> None:
        super().__init__(prob)
        self.strength = strength

    def change(self, volume: Tensor) -> None:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        for volume in data["image"]:
            if self.R.random() < self.prob:
                self.change(volume)
        return dict(data)


class RandGainAndOffsetd(RandPerSequenced):
    """A gain of up to exp(±strength) and an offset of up to ±strength: a large tumour shifts the z-scores so."""

    def change(self, volume: Tensor) -> None:
        gain, offset = self.R.uniform(-self.strength, self.strength, 2)
        volume.mul_(math.exp(gain)).add_(offset)


class RandToneCurved(RandPerSequenced):
    """Steepens or flattens the contrast around a random intensity, by a slope of up to ±strength (below 1)."""

    def change(self, volume: Tensor) -> None:
        slope, centre = self.R.uniform(-self.strength, self.strength), self.R.uniform(-1, 2.5)
        volume.add_((volume - centre).tanh_().add_(math.tanh(centre)), alpha=slope)


class RandShadingd(RandPerSequenced):
    """A smooth multiplicative bias field whose corners have deviation ``strength``."""

    # In most scans, no signal at all lies about this many deviations below the brain's mean.
    NO_SIGNAL = -4.0

    def change(self, volume: Tensor) -> None:
        corners = torch.tensor(self.R.normal(1, self.strength, (1, 1, 2, 2, 2)), dtype=volume.dtype)
        field = F.interpolate(corners, volume.shape, mode="trilinear", align_corners=True)[0, 0]
        volume.sub_(self.NO_SIGNAL).mul_(field).add_(self.NO_SIGNAL)


class RandNoised(RandPerSequenced):
    """Gaussian noise with a deviation from ``least`` to ``strength``."""

    def __init__(self, prob: float, strength: float, least: float = 0.0) -> None:
        super().__init__(prob, strength)
        self.least = least

    def change(self, volume: Tensor) -> None:
        volume.add_(_gaussian(volume.shape, self.R), alpha=self.R.uniform(self.least, self.strength))


class RandThickSlicesd(RandomizableTransform):
    """Averages most sequences over slices of 2 to ``thickest`` mm, mostly axial, and interpolates them back.

    Blurring takes variance away, so z-scoring such a scan raises the contrast of what is left. This does likewise.
    """

    MOST_VARIANCE_LOST = 0.55

    def __init__(self, prob: float, thickest: float) -> None:
        super().__init__(prob)
        self.thickest = thickest

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.R.random() >= self.prob:
            return dict(data)
        image, brain = data["image"], data["brain"][0]
        voxel_mm = np.full(3, self.R.uniform(1, 2) if self.R.random() < 0.3 else 1.0)
        voxel_mm[self.R.choice(3, p=(0.15, 0.15, 0.7))] = self.R.uniform(2, self.thickest)
        coarse = np.maximum(np.rint(image.shape[1:] / voxel_mm), 1).astype(int).tolist()
        share = 1.0 if self.R.random() < 0.5 else 0.7
        for volume in (each for each in image if self.R.random() < share):
            thick = F.interpolate(
                F.interpolate(volume[None, None], coarse, mode="area"), volume.shape, mode="trilinear"
            )
            lost = ((volume.square() - thick.square()) * brain).sum() / brain.sum().clamp(min=1)
            volume.copy_(thick[0, 0] * (1 - lost.clamp(0, self.MOST_VARIANCE_LOST)).rsqrt())
        return dict(data)


class RandDropSequencesd(RandomizableTransform):
    """With probability ``prob``, zeroes some sequences. T1c and FLAIR, which users seldom lack, stay more often."""

    KEPT: Mapping[str, float] = {"T1": 0.35, "T1c": 0.75, "T2": 0.35, "FLAIR": 0.75}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.R.random() >= self.prob:
            return dict(data)
        kept = [False]
        while all(kept) or not any(kept):
            kept = [self.R.random() < self.KEPT[name] for name in SEQUENCES]
        data["image"].mul_(torch.tensor(kept)[:, None, None, None])
        return dict(data)


class FillBackgroundd(RandomizableTransform):
    """Outside ``brain``, puts what inference will put there: zero, or Gaussian noise of deviation ``noise``."""

    def __init__(self, noise: float = 0.0) -> None:
        super().__init__()
        self.noise = noise

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data["image"].mul_(data["brain"])
        if self.noise:
            image.add_(_gaussian(image.shape, self.R).mul_(~data["brain"]), alpha=self.noise)
        return dict(data)


def _gaussian(shape: torch.Size, random: np.random.RandomState) -> Tensor:
    """Torch draws several times faster than NumPy's legacy generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(int(random.randint(2**31 - 1))))
