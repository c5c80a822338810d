"""Training augmentations that imitate rarer tumours, and bright spots that are no tumour. All in z-scores."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from custom_nets.core.labels import ET, TC, WT
from custom_nets.core.sequences import SEQUENCES
from custom_nets.training.augmentation.base import RandPatchTransform, gaussian_noise
from custom_nets.training.patches import Patch

T1, T1C, T2, FLAIR = range(len(SEQUENCES))


class RandFadeTumourd(RandPatchTransform):
    """Takes up to 70% of the tumour's contrast away, in each sequence apart and unevenly. Its texture stays."""

    def apply(self, patch: Patch) -> None:
        image, tumour = patch["image"], patch["label"][WT : WT + 1]
        local_mean = _blur(image * tumour, 8) / _blur(tumour, 8).clamp(min=1e-3)
        unevenness = (1 + 0.5 * _smooth_noise(tumour[0], 32, self.R)).clamp_(0, 1.4)
        for volume, contrast in zip(image, local_mean * (unevenness * _blur(tumour, 2)), strict=True):
            volume.sub_(contrast, alpha=self.R.uniform(0, 0.5))


class RandRemoveEnhancementd(RandPatchTransform):
    """Gives the tumour its look in T1 in T1c too. The core stays, and is then one that does not enhance."""

    def apply(self, patch: Patch) -> None:
        image, label, both = patch["image"], patch["label"], patch["scanned"][T1] & patch["scanned"][T1C]
        if label[ET].any() and (both | (label[ET] <= 0.5)).all():
            around = (_blur(label[WT : WT + 1], 4)[0] * 4).clamp_(max=1)
            healthy = both & (around == 0)
            offset = ((image[T1C] - image[T1]) * healthy).sum() / healthy.sum().clamp(min=1)
            image[T1C].lerp_(image[T1] * self.R.uniform(0.7, 1) + offset, around)
            label[ET] = 0


class RandSyntheticLesiond(RandPatchTransform):
    """Puts a diffuse, non-enhancing tumour of 16 to 50 mm into healthy tissue. Its core is unknown.

    As an infiltrating glioma does, it spares fluid, and blurs the border of grey and white matter.
    """

    def apply(self, patch: Patch) -> None:
        image, tissue = patch["image"], _tissue(patch) * _far_from_tumour(patch)
        if not len(candidates := (tissue[::4, ::4, ::4] > 0.9).nonzero()):
            return
        centre = candidates[self.R.randint(len(candidates))] * 4
        radii = self.R.uniform(10, 20) * self.R.uniform(0.8, 1.25, 3)
        x, y, z = (
            ((torch.arange(length, device=image.device) - at) / radius).square()
            for length, at, radius in zip(tissue.shape, centre, radii, strict=True)
        )
        outline = 1 - (x[:, None, None] + y[:, None] + z).sqrt() + 0.25 * _smooth_noise(tissue, 12, self.R)
        lesion = (outline * self.R.uniform(2, 8) + 0.5).clamp_(0, 1) * tissue
        flair, dark = self.R.uniform(1, 2.8), self.R.uniform(0.1, 0.6)
        levels = {FLAIR: flair, T2: flair * self.R.uniform(0.4, 1.1), T1: -flair * dark, T1C: -flair * dark * 0.8}
        mottle, kept_texture = 1 + 0.2 * _smooth_noise(tissue, 8, self.R), self.R.uniform(0.4, 1)
        for channel, level in levels.items():
            image[channel].lerp_(image[channel] * kept_texture + level * mottle, lesion)
        patch["label"][WT].masked_fill_(lesion > 0.4, 1)
        patch["unknown"][TC] |= lesion > 0.4


class RandWhiteMatterSpotsd(RandPatchTransform):
    """Adds spots of a few millimetres that are bright in FLAIR and T2, as of small-vessel disease. They are healthy."""

    def apply(self, patch: Patch) -> None:
        image, scanned = patch["image"], patch["scanned"]
        white = _blur(((image[T1] > 0.2) & scanned[T1])[None].float(), 4)[0].sub_(0.6).mul_(5).clamp_(0, 1)
        peaks = _smooth_noise(white, self.R.uniform(3, 9), self.R) - self.R.uniform(1.0, 1.6)
        spots = peaks.mul_(4).clamp_(0, 1) * white * _far_from_tumour(patch)
        flair = self.R.uniform(1, 3.5)
        for channel, level in ((FLAIR, 1), (T2, self.R.uniform(0.3, 0.8)), (T1, -0.3), (T1C, -0.25)):
            image[channel].add_(spots, alpha=flair * level)


def _tissue(patch: Patch) -> Tensor:
    """(x, y, z): 1 in brain tissue, falling to 0 in fluid, which is dark in FLAIR."""
    return ((patch["image"][FLAIR] + 1.4) / 0.8).clamp_(0, 1) * patch["scanned"][FLAIR]


def _far_from_tumour(patch: Patch) -> Tensor:
    """(x, y, z): 0 in and beside the tumour, rising to 1 within about 12 mm."""
    near = F.max_pool3d(F.max_pool3d(patch["label"][None, WT : WT + 1], 4, ceil_mode=True), 5, 1, 2)
    return 1 - F.interpolate(near.ceil(), patch["label"].shape[1:], mode="trilinear")[0, 0]


def _blur(volumes: Tensor, width: int) -> Tensor:
    """(channels, x, y, z) over about ``width`` voxels. Pooling and interpolating is much faster than a Gaussian."""
    return F.interpolate(F.avg_pool3d(volumes[None], width, ceil_mode=True), volumes.shape[1:], mode="trilinear")[0]


def _smooth_noise(like: Tensor, wavelength: float, random: np.random.RandomState) -> Tensor:
    """``like`` (x, y, z), interpolated between standard normal values that lie ``wavelength`` voxels apart."""
    nodes = gaussian_noise([round(length / wavelength) + 2 for length in like.shape], random, like.device)
    return F.interpolate(nodes[None, None], like.shape, mode="trilinear", align_corners=True)[0, 0]
