"""Training augmentations that imitate other scanners. They take z-scores (sequences, x, y, z).

MONAI's bias field and contrast transforms assume positive intensities, and treat the sequences alike.
"""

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

    def changed(self, volume: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        volumes = [self.changed(volume) if self.R.random() < self.prob else volume for volume in data["image"]]
        return {**data, "image": torch.stack(volumes)}


class RandGainAndOffsetd(RandPerSequenced):
    """A gain of up to exp(±strength) and an offset of up to ±strength: a large tumour shifts the z-scores so."""

    def changed(self, volume: Tensor) -> Tensor:
        gain, offset = self.R.uniform(-self.strength, self.strength, 2)
        return volume * torch.e**gain + offset


class RandToneCurved(RandPerSequenced):
    """Steepens or flattens the contrast around a random intensity, by a slope of up to ±strength (below 1)."""

    def changed(self, volume: Tensor) -> Tensor:
        slope, centre = self.R.uniform(-self.strength, self.strength), self.R.uniform(-1, 2.5)
        return volume + slope * (torch.tanh(volume - centre) + torch.tanh(torch.tensor(centre)))


class RandShadingd(RandPerSequenced):
    """A smooth multiplicative bias field whose corners have deviation ``strength``."""

    # In most scans, no signal at all lies about this many deviations below the brain's mean.
    NO_SIGNAL = -4.0

    def changed(self, volume: Tensor) -> Tensor:
        corners = torch.tensor(self.R.normal(1, self.strength, (1, 1, 2, 2, 2)), dtype=volume.dtype)
        field = F.interpolate(corners, volume.shape, mode="trilinear", align_corners=True)[0, 0]
        return (volume - self.NO_SIGNAL) * field + self.NO_SIGNAL


class RandNoised(RandPerSequenced):
    """Gaussian noise with a deviation from ``least`` to ``strength``."""

    def __init__(self, prob: float, strength: float, least: float = 0.0) -> None:
        super().__init__(prob, strength)
        self.least = least

    def changed(self, volume: Tensor) -> Tensor:
        return volume + _gaussian(volume.shape, self.R) * self.R.uniform(self.least, self.strength)


class RandThickSlicesd(RandomizableTransform):
    """Averages most sequences over slices of 2 to ``thickest`` mm, mostly axial, and interpolates them back."""

    def __init__(self, prob: float, thickest: float) -> None:
        super().__init__(prob)
        self.thickest = thickest

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.R.random() >= self.prob:
            return dict(data)
        image = data["image"].clone()
        coarse, axis = list(image.shape[1:]), self.R.choice(3, p=(0.15, 0.15, 0.7))
        coarse[axis] = max(round(coarse[axis] / self.R.uniform(2, self.thickest)), 1)
        if chosen := [channel for channel in range(len(image)) if self.R.random() < 0.8]:
            slices = F.interpolate(image[None, chosen], coarse, mode="area")
            image[chosen] = F.interpolate(slices, image.shape[1:], mode="trilinear")[0]
        return {**data, "image": image}


class RandDropSequencesd(RandomizableTransform):
    """With probability ``prob``, zeroes some sequences. T1c and FLAIR, which users seldom lack, stay more often."""

    KEPT: Mapping[str, float] = {"T1": 0.4, "T1c": 0.7, "T2": 0.4, "FLAIR": 0.7}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.R.random() >= self.prob:
            return dict(data)
        kept = [False]
        while all(kept) or not any(kept):
            kept = [self.R.random() < self.KEPT[name] for name in SEQUENCES]
        return {**data, "image": data["image"] * torch.tensor(kept)[:, None, None, None]}


class FillBackgroundd(RandomizableTransform):
    """Outside ``brain``, puts what inference will put there: zero, or Gaussian noise of deviation ``noise``."""

    def __init__(self, noise: float = 0.0) -> None:
        super().__init__()
        self.noise = noise

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        filling = _gaussian(data["image"].shape, self.R) * self.noise if self.noise else 0.0
        return {**data, "image": data["image"].where(data["brain"], filling)}


def _gaussian(shape: torch.Size, random: np.random.RandomState) -> Tensor:
    """Torch draws several times faster than NumPy's legacy generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(int(random.randint(2**31 - 1))))
