"""Voxel overlap of a prediction with the truth."""

import numpy as np


def ratio(part: float | np.number, whole: float | np.number) -> float:
    """1 where there was nothing to find and nothing was found."""
    return float(part / whole) if whole else 1.0


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """2|P∩T| / (|P| + |T|): 1 if both are empty, 0 if one is."""
    return ratio(2 * np.count_nonzero(prediction & truth), np.count_nonzero(prediction) + np.count_nonzero(truth))


def sensitivity(prediction: np.ndarray, truth: np.ndarray) -> float:
    """TP / (TP + FN). With an empty truth it is 1 if the prediction is empty too, and otherwise 0."""
    positives = np.count_nonzero(truth)
    return np.count_nonzero(prediction & truth) / positives if positives else float(not prediction.any())


def specificity(prediction: np.ndarray, truth: np.ndarray, voxels: int) -> float:
    """TN / (TN + FP) over a grid of so many ``voxels``, of which the masks may be a crop."""
    return ratio(voxels - np.count_nonzero(prediction | truth), voxels - np.count_nonzero(truth))
