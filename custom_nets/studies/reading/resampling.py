"""Sampling a volume (x, y, z) at the nearest voxel (``order`` 0) or linearly (1). Its edges continue beyond it.

SciPy's general routine takes twice as long as ITK's, and twenty times as long as going axis by axis.
"""

import numpy as np


def along_axes(voxels: np.ndarray, to_source: np.ndarray, shape: tuple[int, ...], order: int) -> np.ndarray:
    """For a ``to_source`` (4, 4), from the result's indices to those of ``voxels``, that only scales and shifts."""
    # The axes that shrink come first, and of the others the last, whose voxels are copied one by one.
    for axis in sorted((2, 1, 0), key=lambda axis: shape[axis] > voxels.shape[axis]):
        places = (np.arange(shape[axis]) * to_source[axis, axis] + to_source[axis, 3]).clip(0, voxels.shape[axis] - 1)
        below = (places if order else places + 0.5).astype(int)
        result = voxels.take(below, axis)
        if order:
            step = voxels.take(below + 1, axis, mode="clip")
            step -= result
            step *= (places - below).astype(voxels.dtype).reshape(-1, *[1] * (2 - axis))
            result += step
        voxels = result
    return voxels


def obliquely(voxels: np.ndarray, to_source: np.ndarray, shape: tuple[int, ...], order: int) -> np.ndarray:
    """The same for any ``to_source``."""
    import SimpleITK  # Slow to import, and most studies have one grid.

    # ITK counts the axes from the last.
    transform = SimpleITK.AffineTransform(to_source[2::-1, 2::-1].ravel().tolist(), to_source[2::-1, 3].tolist())
    result = SimpleITK.Resample(
        SimpleITK.GetImageFromArray(voxels),
        list(map(int, shape[::-1])),
        transform,
        (SimpleITK.sitkNearestNeighbor, SimpleITK.sitkLinear)[order],
        useNearestNeighborExtrapolator=True,
    )
    return SimpleITK.GetArrayFromImage(result)
