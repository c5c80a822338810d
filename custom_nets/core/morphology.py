"""Boxes, connected components and neighbourhoods of boolean masks (x, y, z).

Masks grow by shifting whole arrays: over a few voxels that is much faster than SciPy's general tools.
"""

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]
Spacing = tuple[float, ...]
NEAR_TUMOUR_MM = 10.0


def bounding_box(mask: np.ndarray, margin: int | np.ndarray = 0) -> Box:
    """The smallest box around a 3D mask, grown by ``margin`` voxels within the array. Empty if the mask is."""
    plane = np.asarray(mask.any(axis=2))
    if not plane.any():
        return (slice(0, 0),) * 3
    occupied = map(np.flatnonzero, (plane.any(axis=1), plane.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(
        slice(max(int(at[0] - extra), 0), min(int(at[-1] + 1 + extra), size))
        for at, extra, size in zip(occupied, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def components(mask: np.ndarray, connectivity: int = 3) -> tuple[np.ndarray, int]:
    """The 26-connected parts (18-connected for a ``connectivity`` of 2), numbered from 1, and how many there are."""
    parts, box, count = np.zeros(mask.shape, np.int32), bounding_box(mask), 0
    if mask[box].size:
        parts[box], count = ndimage.label(mask[box], ndimage.generate_binary_structure(3, connectivity))
    return parts, count


def sized_components(mask: np.ndarray, connectivity: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """The same parts, and each one's size in voxels by its number. The background's size is 0."""
    parts, count = components(mask, connectivity)
    return parts, np.bincount(parts[mask], minlength=count + 1)


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


def _spread(mask: np.ndarray, axis: int) -> np.ndarray:
    grown, earlier, later = mask.copy(), _along(axis, slice(-1)), _along(axis, slice(1, None))
    grown[earlier] |= mask[later]
    grown[later] |= mask[earlier]
    return grown


def dilate(mask: np.ndarray, times: int = 1) -> np.ndarray:
    """By the 18-neighbourhood, which is the union of three 3x3 squares."""
    for _ in range(times):
        along_x, along_y = _spread(mask, 0), _spread(mask, 1)
        mask = _spread(along_x, 1) | _spread(along_x | along_y, 2)
    return mask


def neighbourhood(mask: np.ndarray, spacing: Spacing, reach_mm: float = NEAR_TUMOUR_MM) -> np.ndarray:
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
