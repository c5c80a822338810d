"""How well an uncertainty map (0 certain, 100 uncertain) knows where its prediction is wrong."""

import numpy as np
import scipy
from scipy.special import entr

from custom_nets.core.overlap import ratio

THRESHOLDS = np.linspace(0, 100, 41)
_CONFIDENCES = np.linspace(1, 0.5, 5001)
# For each level 0 to 100, the probability of being right whose entropy that is.
_CONFIDENCE_OF_LEVEL = np.interp(
    np.arange(101), (entr(_CONFIDENCES) + entr(1 - _CONFIDENCES)) / np.log(2) * 100, _CONFIDENCES
)


def qu_brats_areas(
    prediction: np.ndarray, truth: np.ndarray, uncertainty: np.ndarray, brain: np.ndarray | None
) -> dict[str, float]:
    """The areas of QU-BraTS, over 41 thresholds above which voxels are removed, and their score from 0 to 1.

    Dice is that of the remaining voxels. The filtered true positives and negatives are shares within ``brain``.
    """

    def kept(mask: np.ndarray) -> np.ndarray:
        first_kept = np.ceil(uncertainty[mask & (uncertainty > 0)] / 2.5).astype(np.intp)
        counts = np.bincount(first_kept, minlength=len(THRESHOLDS))
        return np.cumsum(counts) + np.count_nonzero(mask) - counts.sum()

    def area(curve: np.ndarray) -> float:
        return float(scipy.integrate.trapezoid(curve, THRESHOLDS) / 100)

    def filtered(mask: np.ndarray) -> float:
        remaining = kept(mask)
        return area((remaining[-1] - remaining) / max(remaining[-1], 1))

    hits = prediction & truth
    dice_area = area(np.vectorize(ratio)(2 * kept(hits), kept(prediction) + kept(truth)))
    if brain is None:
        return {"qu_dice_auc": dice_area}
    positives, negatives = filtered(hits & brain), filtered(brain & ~(prediction | truth))
    return {
        "qu_dice_auc": dice_area,
        "qu_ftp_auc": positives,
        "qu_ftn_auc": negatives,
        "qu_score": (dice_area + 1 - positives + 1 - negatives) / 3,
    }


def error_detection(wrong: np.ndarray, uncertainty: np.ndarray) -> dict[str, float | None]:
    """Over some voxels (n,): the AUROC of uncertainty for error, and the expected calibration error.

    For the second, uncertainty is read as entropy, which gives a confidence from 0.5 to 1.
    """
    levels = uncertainty if uncertainty.dtype == np.uint8 else np.rint(uncertainty).astype(np.uint8)
    every, errors = np.bincount(levels, minlength=101), np.bincount(levels[wrong], minlength=101)
    gaps = calibration_gaps(errors, every - errors, _CONFIDENCE_OF_LEVEL)
    return {
        "error_auroc": auroc(errors, every - errors),
        "calibration_error": float(abs(gaps).sum()) if len(levels) else None,
    }


def calibration_gaps(wrong: np.ndarray, right: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """(10,) from the counts at each confidence: confidence - accuracy in bins from 0.5 to 1, times each one's share.

    The expected calibration error is the sum of their magnitudes. They are NaN without any counts.
    """
    bins, every = np.minimum((confidence - 0.5) * 20, 9).astype(int), wrong + right
    return np.bincount(bins, every * confidence - right, minlength=10) / (every.sum() or np.nan)


def auroc(positives: np.ndarray, negatives: np.ndarray) -> float | None:
    """From the counts at each score, lowest first; ties count half. Undefined without both kinds."""
    if not positives.any() or not negatives.any():
        return None
    return float(positives / positives.sum() @ (np.cumsum(negatives) - negatives / 2) / negatives.sum())
