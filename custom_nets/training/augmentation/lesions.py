"""Training augmentations that imitate rarer tumours, and bright spots that are no tumour. All in z-scores."""

from collections.abc import Sequence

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
    """Takes up to half of the tumour's contrast away, in each sequence apart. Its texture stays."""

    def apply(self, patch: Patch) -> None:
        if (tumour := patch["label"][WT : WT + 1]).any():
            local_mean = _blur(patch["image"] * tumour, 8) / _blur(tumour, 8).clamp(min=1e-3)
            shares = torch.from_numpy(self.R.uniform(0, 0.5, (len(SEQUENCES), 1, 1, 1))).float()
            patch["image"].sub_(local_mean * shares * _blur(tumour, 2))


class RandRemoveEnhancementd(RandPatchTransform):
    """Gives the tumour its look in T1 in T1c too. The core stays, and is then one that does not enhance."""

    def apply(self, patch: Patch) -> None:
        image, label, both = patch["image"], patch["label"], patch["scanned"][T1] & patch["scanned"][T1C]
        if label[ET].any() and both[label[ET] > 0.5].all():
            around = (_blur(label[WT : WT + 1], 4)[0] * 4).clamp_(max=1)
            healthy = both & (around == 0)
            offset = (image[T1C] - image[T1])[healthy].median() if healthy.any() else 0
            image[T1C].lerp_(image[T1] * self.R.uniform(0.7, 1) + offset, around)
            label[ET] = 0


class RandSyntheticLesiond(RandPatchTransform):
    """Puts a diffuse, non-enhancing tumour of 16 to 50 mm into a patch without one. Its core is unknown.

    As an infiltrating glioma does, it spares fluid, and blurs the border of grey and white matter.
    """

    def apply(self, patch: Patch) -> None:
        image, scanned = patch["image"], patch["scanned"]
        if patch["label"].any() or not scanned[FLAIR].any():
            return
        tissue = _tissue(patch)
        if not len(candidates := (tissue[::4, ::4, ::4] > 0.9).nonzero()):
            return
        centre, radii = (
            candidates[self.R.randint(len(candidates))] * 4,
            self.R.uniform(10, 20) * self.R.uniform(0.8, 1.25, 3),
        )
        x, y, z = (((torch.arange(n) - at) / r).square() for n, at, r in zip(tissue.shape, centre, radii, strict=True))
        outline = 1 - (x[:, None, None] + y[:, None] + z).sqrt() + 0.25 * _smooth_noise(tissue.shape, 12, self.R)
        lesion = (outline * self.R.uniform(2, 8) + 0.5).clamp_(0, 1) * tissue
        flair, dark = self.R.uniform(1, 2.8), self.R.uniform(0.1, 0.6)
        levels = {FLAIR: flair, T2: flair * self.R.uniform(0.4, 1.1), T1: -flair * dark, T1C: -flair * dark * 0.8}
        mottle, kept_texture = 1 + 0.2 * _smooth_noise(tissue.shape, 8, self.R), self.R.uniform(0.4, 1)
        for channel, level in levels.items():
            image[channel].lerp_(image[channel] * kept_texture + level * mottle, lesion)
        patch["label"][WT] = patch["unknown"][TC] = lesion > 0.4


class RandWhiteMatterSpotsd(RandPatchTransform):
    """Adds spots of a few millimetres that are bright in FLAIR and T2, as of small-vessel disease. They are healthy."""

    def apply(self, patch: Patch) -> None:
        image, scanned = patch["image"], patch["scanned"]
        if not scanned[T1].any():
            return
        white = _blur(((image[T1] > 0.2) & scanned[T1])[None].float(), 4)[0].sub_(0.6).mul_(5).clamp_(0, 1)
        peaks = _smooth_noise(white.shape, self.R.uniform(3, 7), self.R) - self.R.uniform(1.0, 1.6)
        spots = peaks.mul_(4).clamp_(0, 1) * white * (_blur(patch["label"][WT : WT + 1], 8)[0] == 0)
        flair = self.R.uniform(1, 3.5)
        for channel, level in ((FLAIR, 1), (T2, self.R.uniform(0.3, 0.8)), (T1, -0.3), (T1C, -0.25)):
            image[channel].add_(spots, alpha=flair * level)


def _tissue(patch: Patch) -> Tensor:
    """(x, y, z): 1 in brain tissue, falling to 0 in fluid, which is dark in FLAIR."""
    return ((patch["image"][FLAIR] + 1.4) / 0.8).clamp_(0, 1) * patch["scanned"][FLAIR]


def _blur(volumes: Tensor, width: int) -> Tensor:
    """(channels, x, y, z) over about ``width`` voxels. Pooling and interpolating is much faster than a Gaussian."""
    return F.interpolate(F.avg_pool3d(volumes[None], width, ceil_mode=True), volumes.shape[1:], mode="trilinear")[0]


def _smooth_noise(shape: Sequence[int], wavelength: float, random: np.random.RandomState) -> Tensor:
    """(x, y, z), interpolated between standard normal values that lie ``wavelength`` voxels apart."""
    nodes = gaussian_noise([round(length / wavelength) + 2 for length in shape], random)
    return F.interpolate(nodes[None, None], tuple(shape), mode="trilinear", align_corners=True)[0, 0]
