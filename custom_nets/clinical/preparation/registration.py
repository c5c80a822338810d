"""Rigid registration of one sequence to another, by mutual information in and around the brain."""

from operator import itemgetter

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from custom_nets.clinical.dicom.volumes import Volume, rescaled_grid
from custom_nets.core.morphology import bounding_box
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import as_itk

# Coarse to fine: the voxel size in millimetres, the voxels sampled, and the optimiser's first and last step.
_LEVELS = ((4, 6_000, 4.0, 0.1), (2, 20_000, 1.0, 0.03), (1, 50_000, 0.3, 0.02))
_MASK_MM = 15


class Target:
    """The image that the others are registered to.

    Args:
        fixed: on a grid of 1 mm.
        brain: a mask on that grid. The neck and the eyes need not move with the brain, so they do not count.
    """

    def __init__(self, fixed: Volume, brain: np.ndarray) -> None:
        self.head_centre = _centre(fixed)
        self.pivot = apply_affine(fixed.grid.affine, ndimage.center_of_mass(brain))
        # Across thick slices the brain's surface and the skull are the only sharp edges, so the masks reach to both.
        box = Frame(fixed.grid, bounding_box(brain, _MASK_MM // 2))
        near = ndimage.uniform_filter(box.crop(brain).astype(np.float32), _MASK_MM)
        grid = box.own_grid
        images, masks = _pyramid(Volume(box.crop(_clipped(fixed.voxels)), grid)), _pyramid(Volume(near, grid))
        self.levels = list(zip(images, (mask > 0.05 for mask in masks), strict=True))

    def register(self, moving: Volume) -> np.ndarray:
        """The motion (4, 4) from the moving image's RAS millimetres to ours."""
        # The headers serve if the patient lay still, and the heads' centres if the patient got up in between.
        shifts = (np.zeros(3), _centre(moving) - self.head_centre)
        starts = [sitk.Euler3DTransform(self.pivot.tolist(), 0, 0, 0, shift.tolist()) for shift in shifts]
        for (fixed, mask), image, (_, *search) in zip(self.levels, _pyramid(_windowed(moving)), _LEVELS, strict=True):
            _, best = max((_optimised(start, fixed, image, mask, *search) for start in starts), key=itemgetter(0))
            starts = [best]
        return np.linalg.inv(from_matvec(np.reshape(best.GetMatrix(), (3, 3)), best.TransformPoint((0, 0, 0))))


def _optimised(
    start: sitk.Euler3DTransform,
    fixed: sitk.Image,
    moving: sitk.Image,
    mask: sitk.Image,
    samples: float,
    first_step: float,
    last_step: float,
) -> tuple[float, sitk.Euler3DTransform]:
    """The information that the images share at the end, in all, and the transform that gives it."""
    transform, method = sitk.Euler3DTransform(start), sitk.ImageRegistrationMethod()
    inside = float(np.count_nonzero(sitk.GetArrayViewFromImage(mask)))
    method.SetInitialTransform(transform, inPlace=True)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(samples / max(inside, samples), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(first_step, last_step, 150, 0.6, 1e-9)
    # A turn of one radian moves the cortex by about 60 mm.
    method.SetOptimizerScales([60.0**2] * 3 + [1.0] * 3)
    # With more, the order of the sums would vary, and the result with it.
    method.SetNumberOfWorkUnits(1)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:  # The images do not overlap, or no longer.
        return 0.0, start
    return -method.GetMetricValue() * method.GetMetricNumberOfValidPoints(), transform


def _windowed(volume: Volume) -> Volume:
    """No finer than is of use."""
    grid = rescaled_grid(volume.grid.affine, volume.grid.shape, volume.grid.shape // _shrink_factors(volume, 1))
    return Volume(_clipped(volume.on(grid)), grid)


def _clipped(voxels: np.ndarray) -> np.ndarray:
    """Without the brightest fat and vessels, so that tissue fills the histogram."""
    return voxels.clip(None, np.quantile(voxels[voxels >= voxels.mean()][::7], 0.995))


def _shrink_factors(volume: Volume, voxel_mm: float) -> np.ndarray:
    return np.clip(np.floor(voxel_mm / volume.grid.spacing + 0.3), 1, volume.grid.shape).astype(int)


def _centre(volume: Volume) -> np.ndarray:
    return apply_affine(volume.grid.affine, ndimage.center_of_mass(volume.voxels >= volume.voxels.mean()))


def _pyramid(volume: Volume) -> list[sitk.Image]:
    """In RAS, not ITK's usual LPS: the registration needs only that both images agree."""
    image = as_itk(volume.voxels.astype(np.float32), volume.grid, to_world=np.eye(4))
    return [sitk.BinShrink(image, _shrink_factors(volume, voxel_mm).tolist()) for voxel_mm, *_ in _LEVELS]
