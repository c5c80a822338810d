"""The two 95th-percentile Hausdorff distances that BraTS has used, in millimetres."""

import functools
import itertools

import numpy as np
from monai.metrics.utils import get_code_to_measure_table
from scipy.spatial import KDTree

from custom_nets.core.morphology import Spacing, bounding_box

MISS_MM = 374.0


def hd95_surface(prediction: np.ndarray, truth: np.ndarray, spacing: Spacing) -> float:
    """BraTS 2023: the larger of the two directed percentiles, over surface elements weighted by their area.

    It is 0 if both masks are empty, and 374 if one is.
    """
    if not (prediction.any() and truth.any()):
        return MISS_MM if prediction.any() or truth.any() else 0.0
    box = bounding_box(prediction | truth)
    surfaces = [_surface_elements(mask[box], spacing) for mask in (prediction, truth)]
    percentiles = []
    for (points, areas), (other, _) in itertools.permutations(surfaces):
        distances = _distances(points, other, spacing)
        order = np.argsort(distances)
        reached = np.searchsorted(np.cumsum(areas[order]) / areas.sum(), 0.95)
        percentiles.append(distances[order[min(int(reached), len(order) - 1)]])
    return float(max(percentiles))


def hd95_pooled(prediction: np.ndarray, truth: np.ndarray, spacing: Spacing) -> float | None:
    """BraTS up to 2021, as in MedPy: one percentile over both directions' border voxels. Needs two masks."""
    if not (prediction.any() and truth.any()):
        return None
    box = bounding_box(prediction | truth)
    one, other = _border_voxels(prediction[box]), _border_voxels(truth[box])
    return float(np.percentile(np.hstack([_distances(one, other, spacing), _distances(other, one, spacing)]), 95))


def _distances(points: np.ndarray, targets: np.ndarray, spacing: Spacing) -> np.ndarray:
    return KDTree(targets * spacing, balanced_tree=False).query(points * spacing)[0]


def _indices(mask: np.ndarray) -> np.ndarray:
    """``np.argwhere``, several times faster."""
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape))


def _border_voxels(mask: np.ndarray) -> np.ndarray:
    """Those with a face on the background."""
    padded = np.pad(mask, 1)
    faces = (np.roll(padded, step, axis) for axis in range(3) for step in (-1, 1))
    return _indices(padded & ~functools.reduce(np.logical_and, faces))


def _surface_elements(mask: np.ndarray, spacing: Spacing) -> tuple[np.ndarray, np.ndarray]:
    """The voxel corners that the marching-cubes surface passes, and its area at each."""
    codes = np.pad(mask, 1).view(np.uint8)
    codes = codes[:-1] * 16 + codes[1:]
    codes = codes[:, :-1] * 4 + codes[:, 1:]
    codes = codes[:, :, :-1] * 2 + codes[:, :, 1:]
    points = _indices((codes != 0) & (codes != 255))
    return points, _area_by_code(spacing)[codes[*points.T]]


@functools.cache
def _area_by_code(spacing: Spacing) -> np.ndarray:
    return get_code_to_measure_table(spacing)[0].double().numpy()
