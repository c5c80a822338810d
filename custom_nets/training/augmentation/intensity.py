"""Training augmentations that imitate other scanners. They change z-scores (sequences, x, y, z) in place.

MONAI's bias field and contrast transforms assume positive intensities, and treat the sequences alike.
"""

import math
from collections.abc import Mapping

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from custom_nets.core.sequences import SEQUENCES
from custom_nets.training.augmentation.base import RandPatchTransform, gaussian_noise
from custom_nets.training.patches import Patch


class RandPerSequenced(RandPatchTransform):
    """Changes each sequence with probability ``prob``, by its own random amount."""

    def __init__(self, prob: float, strength: float) -> None:
        super().__init__(prob)
        self.strength = strength

    def change(self, volume: Tensor) -> None:
        raise NotImplementedError

    def __call__(self, data: Patch) -> Patch:
        for volume in data["image"]:
            if self.draw(data):
                self.change(volume)
        return data


class RandScaleAndShiftd(RandPerSequenced):
    """A gain of up to exp(±strength) and an offset of up to ±strength: a large tumour shifts the z-scores so."""

    def change(self, volume: Tensor) -> None:
        gain, offset = self.R.uniform(-self.strength, self.strength, 2)
        volume.mul_(math.exp(gain)).add_(offset)


class RandContrastd(RandPerSequenced):
    """Steepens or flattens the contrast around a random intensity, by a slope of up to ±strength (below 1)."""

    def change(self, volume: Tensor) -> None:
        slope, centre = self.R.uniform(-self.strength, self.strength), self.R.uniform(-1, 2.5)
        volume.add_((volume - centre).tanh_().add_(math.tanh(centre)), alpha=slope)


class RandBiasFieldd(RandPerSequenced):
    """A smooth multiplicative bias field whose corners have deviation ``strength``."""

    # In most scans, no signal at all lies about this many deviations below the brain's mean.
    NO_SIGNAL = -4.0

    def change(self, volume: Tensor) -> None:
        corners = 1 + self.strength * gaussian_noise((1, 1, 2, 2, 2), self.R, volume.device)
        field = F.interpolate(corners, volume.shape, mode="trilinear", align_corners=True)[0, 0]
        volume.sub_(self.NO_SIGNAL).mul_(field).add_(self.NO_SIGNAL)


class RandNoised(RandPerSequenced):
    """Gaussian noise with a deviation from ``least`` to ``strength``."""

    def __init__(self, prob: float, strength: float, least: float = 0.0) -> None:
        super().__init__(prob, strength)
        self.least = least

    def change(self, volume: Tensor) -> None:
        volume.add_(
            gaussian_noise(volume.shape, self.R, volume.device), alpha=self.R.uniform(self.least, self.strength)
        )


class RandThickSlicesd(RandPatchTransform):
    """Averages most sequences over slices of 2 to ``thickest`` mm, mostly axial, and interpolates them back.

    Blurring takes variance away, so z-scoring such a scan raises the contrast of what is left. This does likewise.
    """

    MOST_VARIANCE_LOST = 0.55

    def __init__(self, prob: float, thickest: float) -> None:
        super().__init__(prob)
        self.thickest = thickest

    def apply(self, patch: Patch) -> None:
        image, brain = patch["image"], patch["scanned"].any(0)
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


class RandDropSequencesd(RandPatchTransform):
    """Leaves out some of the sequences that the patch has, but never all. T1c and FLAIR stay more often."""

    KEPT: Mapping[str, float] = {"T1": 0.35, "T1c": 0.75, "T2": 0.35, "FLAIR": 0.75}

    def apply(self, patch: Patch) -> None:
        present = kept = patch["scanned"].flatten(1).any(1).cpu().numpy()
        while present.sum() > 1 and kept.sum() in (0, present.sum()):
            kept = present & (self.R.random(len(SEQUENCES)) < [self.KEPT[name] for name in SEQUENCES])
        for channel in np.flatnonzero(~kept):
            patch["scanned"][channel].zero_()
