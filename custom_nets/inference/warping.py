"""Random rotations, zooms and flips, and the resampling that applies them. Training and test time share these."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from custom_nets.networks.member import Augmentation


def draw_flips(random: np.random.RandomState, augmentation: Augmentation) -> list[int]:
    """Each permitted axis with probability 0.5."""
    return [axis for axis in augmentation.flip_axes if random.random() < 0.5]


def draw_warp(random: np.random.RandomState, augmentation: Augmentation) -> np.ndarray:
    """A 3x3 matrix: a uniform rotation about each axis and a uniform zoom."""
    angles, (least, most) = random.uniform(-1, 1, 3) * augmentation.rotation_degrees, augmentation.scale
    return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * random.uniform(least, most)


def warp_volumes(
    volumes: Tensor,
    to_source: np.ndarray,
    size: tuple[int, ...],
    displacement: Tensor | None = None,
    shift: np.ndarray | float = 0.0,
) -> Tensor:
    """Resample (channels, x, y, z) linearly, with zeros beyond it.

    The voxel at offset ``d`` from the result's centre comes from offset ``to_source @ d + shift`` from the source's
    centre. A ``displacement`` (3, x, y, z), in voxels, is added to ``d``.
    """
    # grid_sample counts its axes from the last, and each from -1 to 1.
    affine = 2 * np.c_[to_source, np.broadcast_to(shift, 3)] / np.array(volumes.shape[1:])[:, None]
    steps, centre = torch.tensor(affine[::-1].T.copy()).float().to(volumes.device, non_blocking=True).split(3)
    x, y, z = (
        (torch.arange(n, device=volumes.device) - (n - 1) / 2)[:, None] * step
        for n, step in zip(size, steps, strict=True)
    )
    grid = ((x + centre)[:, None, None] + y[:, None] + z)[None]
    if displacement is not None:
        grid += displacement.permute(1, 2, 3, 0) @ steps
    return F.grid_sample(volumes[None].float(), grid, align_corners=False)[0]
