"""From observations to thresholds and a calibration."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from custom_nets.core.errors import InputError
from custom_nets.core.labels import REGIONS
from custom_nets.core.sequences import SEQUENCES, takes_available
from custom_nets.inference.postprocessing import Thresholds, choose_thresholds
from custom_nets.networks import Ensemble
from custom_nets.trust.calibration.model import VOLUME_FLOOR_ML, Calibration, LogLinear, is_estimable
from custom_nets.trust.calibration.observation import LOGITS, Observation
from custom_nets.trust.signs import ERROR_FLOOR, Signs

COVERAGE = 0.9
# A harsher rule can erase real tumour, so it must gain at least this much.
_WORTHWHILE_GAIN = 0.002
# A few patients could not support three slopes for each of these; what a sequence's absence costs differs by region.
_SHARED_SIGNS = ("expected_error", "sample_error", "worst_sample_error", "low_confidence", "thick_slices")
_REGIONAL_SIGNS = tuple(f"no_{name}" for name in SEQUENCES)
# A sequence's absence, a slice thickness or a region is calibrated only if so many observations show it.
_FEWEST_EXAMPLES = 3
_RIDGE = 0.05
# Errors of volume grow faster than those of overlap.
_INTERVAL_POWER = 1.25


def candidate_thresholds(
    choices: Mapping[str, Sequence[Any]],
    current: Thresholds,
    ensemble: Ensemble,
    sequences: Any,
    sampling: Mapping[str, Any],
) -> list[Thresholds]:
    """Every combination of the ``choices``, mildest first.

    A calibration for some sequences, augmentation or a CRF is added to the weights' others, so it keeps their
    thresholds. So does one for thresholds that the user has set.
    """
    plain = not sequences or takes_available(sequences)
    plain &= [str(sampling[name]).lower() for name in ("tta", "fusion", "crf")] == ["none", "mean", "none"]
    if current != choose_thresholds(ensemble) or (ensemble.fitted.get("calibrations") and not plain):
        return [current]
    combinations = (
        Thresholds(**dict(zip(choices, each, strict=True))) for each in itertools.product(*choices.values())
    )
    return [each for each in combinations if each.all_core_if_none or not each.min_core_share]


def best_candidate(observations: Sequence[Observation]) -> int:
    """The index of the mildest thresholds that score close to the best, in Dice and lesion-wise Dice, on originals."""
    scores = [each for case in observations if case.original for each in (case.dice, case.lesion_dice)]
    means = np.nanmean(scores, axis=(0, 2))
    return int(np.flatnonzero(means >= means.max() - _WORTHWHILE_GAIN)[0])


def covering_quantile(scores: np.ndarray) -> float:
    """The least score that the share ``COVERAGE`` of them do not exceed. NaN is left out."""
    return float(np.nanquantile(scores, COVERAGE, method="inverted_cdf"))


def fit_calibration(observations: Sequence[Observation], candidate: int, settings: Mapping[str, Any]) -> Calibration:
    volumes = np.array([each.volumes_ml[candidate] for each in observations])
    true_volumes = np.array([each.true_volumes_ml for each in observations])
    estimable = [is_estimable(each.signs, each.volumes_ml[candidate]) for each in observations]
    dice = np.where(estimable, [each.dice[candidate] for each in observations], np.nan)
    if np.isnan(dice).all():
        raise InputError(
            "the weights find no tumour in these cases, so there is nothing to calibrate; train for longer"
        )
    error = _fit_error([each.signs for each in observations], 1 + ERROR_FLOOR - dice)
    misses = abs(np.log((true_volumes + VOLUME_FLOOR_ML) / (volumes + VOLUME_FLOOR_ML)))
    scales = np.array([error(each.signs) for each in observations]) ** _INTERVAL_POWER
    factor = max(covering_quantile(np.where(np.isnan(dice), np.nan, misses / scales)), 1e-9)
    half_width = LogLinear(
        [_INTERVAL_POWER * each + float(np.log(factor)) for each in error.intercepts],
        {name: [_INTERVAL_POWER * each for each in slopes] for name, slopes in error.slopes.items()},
    )
    absences = Counter(name for each in observations for name in SEQUENCES if name not in each.sequences)
    rare = {name for name, examples in absences.items() if examples < _FEWEST_EXAMPLES}
    return Calibration(
        settings,
        sequence_sets=sorted({",".join(each.sequences) for each in observations if rare <= set(each.sequences)}),
        thickest_mm=round(sorted(each.slice_mm for each in observations)[-_FEWEST_EXAMPLES:][0], 2),
        temperatures=list(map(_temperature, np.sum([each.counts for each in observations], axis=0))),
        error=error,
        half_width=half_width,
        cases=sum(each.original for each in observations),
        regions=[
            name for name, scores in zip(REGIONS, dice.T, strict=True) if np.isfinite(scores).sum() >= _FEWEST_EXAMPLES
        ],
    )


def _fit_error(signs: Sequence[Signs], errors: np.ndarray) -> LogLinear:
    """A Poisson regression of ``errors`` (cases, 3). Least squares on the logs would fit the median, which is lower."""
    regions, known = np.eye(len(REGIONS)), ~np.isnan(errors)
    columns = {name: np.array([each[name] for each in signs])[..., None] for name in (*_SHARED_SIGNS, *_REGIONAL_SIGNS)}
    blocks = [regions * np.ones((len(signs), 1, 1))]
    blocks += [column if name in _SHARED_SIGNS else column * regions for name, column in columns.items()]
    design, target = np.concatenate(blocks, axis=-1)[known], errors[known]
    is_slope = np.arange(design.shape[1]) >= len(REGIONS)

    def deviance(weights: np.ndarray) -> tuple[float, np.ndarray]:
        linear, slopes = design @ weights, weights * is_slope
        value = (np.exp(linear) - target * linear).sum() + _RIDGE / 2 * slopes @ slopes
        return value, design.T @ (np.exp(linear) - target) + _RIDGE * slopes

    # A stronger sign may never mean a better estimate.
    bounds = [(0 if each else None, None) for each in is_slope]
    solution = minimize(deviance, np.zeros(len(bounds)), jac=True, bounds=bounds).x.round(5)
    intercepts, *slopes = np.split(solution, np.cumsum([block.shape[-1] for block in blocks])[:-1])
    return LogLinear(
        intercepts.tolist(), {name: np.resize(each, 3).tolist() for name, each in zip(columns, slopes, strict=True)}
    )


def _temperature(counts: np.ndarray) -> float:
    """The divisor of the logits with the least Brier score, from (2, logits) counts outside and inside the truth.

    Under the likelihood, one confidently missed lesion would spread uncertainty over every other case.
    """
    if not counts.any(axis=1).all():
        return 1.0

    def brier_score(temperature: float) -> float:
        return counts[0] @ expit(LOGITS / temperature) ** 2 + counts[1] @ expit(-LOGITS / temperature) ** 2

    return float(minimize_scalar(brier_score, bounds=(0.25, 4)).x)
