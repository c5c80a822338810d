"""Growing a mask, by shifting whole arrays: for a few voxels' reach that is much faster than SciPy's general tools."""

import numpy as np

from custom_nets.metrics.surface import Spacing

NEAR_TUMOUR_MM = 10.0


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


def _spread(mask: np.ndarray, axis: int) -> np.ndarray:
    grown, earlier, later = mask.copy(), _along(axis, slice(-1)), _along(axis, slice(1, None))
    grown[earlier] |= mask[later]
    grown[later] |= mask[earlier]
    return grown


def dilated(mask: np.ndarray, times: int = 1) -> np.ndarray:
    """By the 18-neighbourhood, which is the union of three 3x3 squares."""
    for _ in range(times):
        along_x, along_y = _spread(mask, 0), _spread(mask, 1)
        mask = _spread(along_x, 1) | _spread(along_x | along_y, 2)
    return mask


def within(mask: np.ndarray, spacing: Spacing, reach_mm: float = NEAR_TUMOUR_MM) -> np.ndarray:
    """The voxels at most ``reach_mm`` from the mask, exactly."""
    squared = np.where(mask, np.float32(0), np.float32(np.inf))
    for axis, step in enumerate(spacing):
        nearest = squared.copy()
        for shift in range(1, int(reach_mm / step) + 1):
            farther = squared + np.float32((shift * step) ** 2)
            earlier, later = _along(axis, slice(-shift)), _along(axis, slice(shift, None))
            np.minimum(nearest[earlier], farther[later], out=nearest[earlier])
            np.minimum(nearest[later], farther[earlier], out=nearest[later])
        squared = nearest
    return squared <= reach_mm**2
