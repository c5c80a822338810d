"""How well thresholds, calibration and verdict do on a patient whom they were not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from custom_nets.core.labels import REGIONS
from custom_nets.evaluation.failure import has_failed
from custom_nets.evaluation.measures.uncertainty import auroc, calibration_gaps
from custom_nets.evaluation.statistics import spearman, with_interval
from custom_nets.inference.postprocessing import Thresholds
from custom_nets.trust.calibration.fitting import COVERAGE, best_candidate, covering_quantile, fit_calibration
from custom_nets.trust.calibration.model import Calibration
from custom_nets.trust.calibration.observation import LOGITS, Observation
from custom_nets.trust.verdict import judge_regions

# A study is good from these Dice values of WT, TC and ET.
_GOOD_FROM = np.array([0.85, 0.75, 0.75])
_THICK_FROM_MM = 2.5
_GROUPS: Mapping[str, Callable[[Observation], bool]] = {
    "all": lambda case: True,
    "thin_slices": lambda case: case.original and case.slice_mm < _THICK_FROM_MM,
    "thick_slices": lambda case: case.slice_mm >= _THICK_FROM_MM,
    "three_sequences": lambda case: len(case.sequences) == 3,
    "fewer_sequences": lambda case: len(case.sequences) < 3,
}
_BY_GROUP = (
    "dice",
    "dice_bias",
    "dice_spearman",
    "interval_coverage",
    "interval_median_width",
    "failed_marked",
    "good_marked",
)


def leave_one_out(
    observations: Sequence[Observation], candidates: Sequence[Thresholds], review_below: float
) -> dict[str, Any]:
    """Figures over all regions, with 95% bootstrap intervals: for the originals, and by group with the copies."""
    fits = {}
    for patient in {case.patient for case in observations}:
        others = [case for case in observations if case.patient != patient]
        candidate = best_candidate(others)
        fits[patient] = candidate, fit_calibration(others, candidate, {}), [case for case in others if case.original]
    originals = [case for case in observations if case.original]
    # One value for each region. The other cases' mean would fall as the left-out value rises.
    constant = np.ma.masked_invalid([case.dice[fits[case.patient][0]] for case in originals]).mean(0).filled(np.nan)
    held = [_held_out(case, *fits[case.patient], constant, review_below) for case in observations]

    def figures(names: Sequence[str], belongs: Callable[[Observation], bool]) -> dict[str, Any]:
        rows = [row for row, case in zip(held, observations, strict=True) if belongs(case)]
        return {
            name: with_interval([row[name] for row in rows], _STATISTICS.get(name, np.nanmean))
            for name in names
            if rows
        }

    means = np.nanmean([case.dice for case in originals], axis=(0, 2))
    return {
        "leave_one_out": figures(list(held[0]), lambda case: case.original),
        "groups": {group: figures(_BY_GROUP, belongs) for group, belongs in _GROUPS.items()},
        "candidates": [{**vars(each), "dice": float(mean)} for each, mean in zip(candidates, means, strict=True)],
    }


def _held_out(
    case: Observation,
    candidate: int,
    model: Calibration,
    others: Sequence[Observation],
    constant: np.ndarray,
    review_below: float,
) -> dict[str, Any]:
    dice, volumes, truth = case.dice[candidate], case.volumes_ml[candidate], case.true_volumes_ml
    known, estimates = ~np.isnan(dice), model.estimated_dice(case.signs, volumes)
    verdicts = judge_regions(case.signs, np.nan_to_num(volumes), model, review_below)
    marked = float(any(verdict.marks_study for verdict, counts in zip(verdicts, known, strict=True) if counts))
    with np.errstate(divide="ignore", invalid="ignore"):
        share = covering_quantile(abs(np.array([o.true_volumes_ml / o.volumes_ml[candidate] for o in others]) - 1))
        constant_ends = np.fmax(volumes[:, None] * [1 - share, 1 + share], 0)
    return {
        "dice": dice,
        **{f"dice_{region}": score for region, score in zip(REGIONS, dice, strict=True)},
        "lesion_dice": case.lesion_dice[candidate],
        "dice_of_mildest_thresholds": case.dice[0],
        "failed_marked": marked if has_failed(dice, volumes, truth) else np.nan,
        "good_marked": marked if (dice >= _GOOD_FROM)[known].all() else np.nan,
        "dice_bias": estimates - dice,
        "dice_spearman": np.column_stack([estimates, dice]),
        "dice_spearman_of_constant": np.column_stack([constant + 0 * estimates, dice]),
        **_interval_figures(np.array([verdict.interval_ml for verdict in verdicts]), volumes, truth, ""),
        **_interval_figures(constant_ends, volumes, truth, "_of_constant"),
        "error_auroc": [auroc(*_by_confidence(counts)[:, ::-1]) for counts in case.counts],
        "error_auroc_of_boundary": case.boundary_auroc,
        "calibration_error": list(map(_gaps, case.counts, model.temperatures, strict=True)),
        "calibration_error_before": [_gaps(counts, 1.0) for counts in case.counts],
    }


def _pooled_calibration_error(gaps: np.ndarray) -> float:
    """Of (cases, 3, bins), with the cases pooled as equals, averaged over the regions."""
    return np.nanmean(abs(np.ma.masked_invalid(gaps).mean(axis=0).filled(np.nan)).sum(axis=-1))


_STATISTICS: dict[str, Any] = {
    "calibration_error": _pooled_calibration_error,
    "calibration_error_before": _pooled_calibration_error,
    "dice_spearman": spearman,
    "dice_spearman_of_constant": spearman,
    "interval_median_width": np.nanmedian,
    "interval_median_width_of_constant": np.nanmedian,
}


def _interval_figures(ends: np.ndarray, volumes: np.ndarray, truth: np.ndarray, suffix: str) -> dict[str, np.ndarray]:
    """The interval score (Gneiting and Raftery 2007) is the width plus 20 times any miss, in mL; lower is better."""
    low, high = ends.T
    miss = np.maximum(np.maximum(low - truth, truth - high), 0)
    return {
        f"interval_coverage{suffix}": 1 - np.sign(miss),
        f"interval_median_width{suffix}": (high - low) / np.where(volumes > 0, volumes, np.nan),
        f"interval_score_ml{suffix}": high - low + 2 / (1 - COVERAGE) * miss,
    }


def _by_confidence(counts: np.ndarray) -> np.ndarray:
    """(2, logits / 2): the wrong and the right voxels by the size of their logit, least confident first."""
    half = len(LOGITS) // 2
    return counts[:, half:] + counts[::-1, half - 1 :: -1]


def _gaps(counts: np.ndarray, temperature: float) -> np.ndarray:
    wrong, right = _by_confidence(counts)
    return calibration_gaps(wrong, right, expit(LOGITS[len(LOGITS) // 2 :] / temperature))
