"""From observations to thresholds and a calibration."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import lsq_linear, minimize_scalar
from scipy.special import expit

from custom_nets.core.labels import REGIONS
from custom_nets.trust.calibration.model import ERROR_FLOOR, VOLUME_FLOOR_ML, Calibration, interval_scale
from custom_nets.trust.calibration.observation import LOGITS, Observation

COVERAGE = 0.9
# A harsher rule can erase real tumour, so it must gain at least this much mean Dice.
_WORTHWHILE_GAIN = 0.002


def best_candidate(observations: Sequence[Observation]) -> int:
    """The index of the mildest thresholds whose mean Dice is close to the best."""
    means = np.nanmean([each.dice for each in observations], axis=(0, 2))
    return int(np.flatnonzero(means >= means.max() - _WORTHWHILE_GAIN)[0])


def covering(scores: np.ndarray) -> float:
    """The least score that the share ``COVERAGE`` of them do not exceed. NaN is left out."""
    return float(np.nanquantile(scores, COVERAGE, method="inverted_cdf"))


def fit_calibration(observations: Sequence[Observation], candidate: int) -> Calibration:
    """The regions share the slopes and the interval factor: a few cases could not support three of each."""
    signs = np.array([each.signs for each in observations])
    errors = np.log(1 + ERROR_FLOOR - np.array([each.dice[candidate] for each in observations]))
    known = ~np.isnan(errors)
    design = np.concatenate([np.broadcast_to(np.eye(len(REGIONS)), (*errors.shape, len(REGIONS))), signs], axis=-1)
    # More doubt may never mean a better estimate.
    lowest = [-np.inf] * len(REGIONS) + [0] * signs.shape[-1]
    solution = lsq_linear(design[known], errors[known], (lowest, np.inf)).x.tolist()
    temperatures = [_temperature(counts) for counts in sum(each.counts for each in observations)]  # type: ignore[union-attr]
    ratios = [(o.true_volumes_ml + VOLUME_FLOOR_ML) / (o.volumes_ml[candidate] + VOLUME_FLOOR_ML) for o in observations]
    factor = covering(abs(np.log(ratios)) / interval_scale(signs))
    return Calibration(temperatures, solution[: len(REGIONS)], solution[len(REGIONS) :], factor, len(observations))


def _temperature(counts: np.ndarray) -> float:
    """The divisor of the logits with the least Brier score, from (2, logits) counts outside and inside the truth.

    Under the likelihood, one confidently missed lesion would spread doubt over every other case.
    """
    if not counts.any(axis=1).all():
        return 1.0

    def brier_score(temperature: float) -> float:
        return counts[0] @ expit(LOGITS / temperature) ** 2 + counts[1] @ expit(-LOGITS / temperature) ** 2

    return float(minimize_scalar(brier_score, bounds=(0.25, 4)).x)
