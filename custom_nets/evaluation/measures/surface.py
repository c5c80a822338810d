"""The 95th-percentile Hausdorff distances and the surface Dice that BraTS has used. Distances are in millimetres."""

import functools
import itertools

import numpy as np
from monai.metrics.utils import get_code_to_measure_table
from scipy.spatial import KDTree

from custom_nets.core.morphology import Spacing, bounding_box

MISS_MM = 374.0
NSD_TOLERANCES_MM = {"nsd_05mm": 0.5, "nsd_1mm": 1.0}
# Headers hold spacings as float32, so a step of 1 mm may be stored as a little more.
_ROUNDING_MM = 1e-4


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


def score_borders(prediction: np.ndarray, truth: np.ndarray, spacing: Spacing) -> dict[str, float | None]:
    """The measures over the distances from each mask's border voxels to the other's.

    The pooled HD95 (BraTS up to 2021 and 2026, as in MedPy) is one percentile over both directions, and needs two
    masks. The normalised surface Dice (BraTS 2026) is the mean of each direction's share within a tolerance.
    """
    if not (prediction.any() and truth.any()):
        return {"hd95_pooled_mm": None, **dict.fromkeys(NSD_TOLERANCES_MM, float(prediction.any() == truth.any()))}
    box = bounding_box(prediction | truth)
    one, other = _border_voxels(prediction[box]), _border_voxels(truth[box])
    directions = _distances(one, other, spacing), _distances(other, one, spacing)
    return {
        "hd95_pooled_mm": float(np.percentile(np.hstack(directions), 95)),
        **{
            column: float(np.mean([np.mean(distances <= tolerance + _ROUNDING_MM) for distances in directions]))
            for column, tolerance in NSD_TOLERANCES_MM.items()
        },
    }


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
