"""When a segmentation is so wrong that a review should have been asked for."""

import numpy as np

# For WT, TC and ET. A region as small as a speck fails on a few voxels, which no reviewer would mind.
_FAILED_BELOW_DICE, _HARMLESS_ML = np.array([0.75, 0.5, 0.5]), np.array([-np.inf, 1.0, 1.0])


def has_failed(dice: np.ndarray, volumes_ml: np.ndarray, true_volumes_ml: np.ndarray) -> np.ndarray:
    """(...) from three arrays (..., 3). A region whose Dice is NaN does not count; unknown volumes excuse nothing."""
    wrong_ml = (1 - dice) * (volumes_ml + true_volumes_ml)
    return ((dice < _FAILED_BELOW_DICE) & ~(wrong_ml <= _HARMLESS_ML)).any(axis=-1)
