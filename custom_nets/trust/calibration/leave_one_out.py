"""How well thresholds and calibration do on a case that they were not fitted to, each beside a naive baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from custom_nets.core.labels import REGIONS
from custom_nets.evaluation.measures.uncertainty import auroc, calibration_gaps
from custom_nets.evaluation.statistics import spearman, with_interval
from custom_nets.inference.postprocessing import Thresholds
from custom_nets.trust.calibration.fitting import COVERAGE, best_candidate, covering, fit_calibration
from custom_nets.trust.calibration.observation import LOGITS, Observation


def leave_one_out(observations: Sequence[Observation], candidates: Sequence[Thresholds]) -> dict[str, Any]:
    """Each figure is over all cases and regions, with its 95% bootstrap interval over cases."""
    held = [_held_out(case, [other for other in observations if other is not case]) for case in observations]
    tables = {name: np.array([case[name] for case in held], float) for name in held[0]}
    figures = {name: with_interval(table, _STATISTICS.get(name, np.nanmean)) for name, table in tables.items()}
    figures |= {f"dice_{region}": with_interval(tables["dice"][:, index]) for index, region in enumerate(REGIONS)}
    means = np.nanmean([case.dice for case in observations], axis=(0, 2))
    in_sample = [{**vars(each), "dice": float(mean)} for each, mean in zip(candidates, means, strict=True)]
    return {"leave_one_out": figures, "candidates": in_sample}


def _pooled_calibration_error(gaps: np.ndarray) -> float:
    """Of (cases, 3, bins), with the cases pooled as equals, averaged over the regions."""
    return np.nanmean(abs(gaps.mean(axis=0)).sum(axis=-1))


_STATISTICS: dict[str, Any] = {
    "calibration_error": _pooled_calibration_error,
    "calibration_error_before": _pooled_calibration_error,
    "dice_spearman": spearman,
    "dice_spearman_of_constant": spearman,
    "interval_median_width": np.nanmedian,
    "interval_median_width_of_constant": np.nanmedian,
}


def _held_out(case: Observation, others: Sequence[Observation]) -> dict[str, Any]:
    candidate = best_candidate(others)
    model, dice, volumes = fit_calibration(others, candidate), case.dice[candidate], case.volumes_ml[candidate]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = covering(abs(np.array([o.true_volumes_ml / o.volumes_ml[candidate] for o in others]) - 1))
        constant = np.fmax(volumes[:, None] * [1 - share, 1 + share], 0)
    return {
        "dice": dice,
        "dice_of_mildest_thresholds": case.dice[0],
        "dice_spearman": np.column_stack([model.estimated_dice(case.signs), dice]),
        "dice_spearman_of_constant": np.column_stack([np.mean([o.dice[candidate] for o in others], axis=0), dice]),
        **_interval_figures(model.volume_intervals(volumes, case.signs), volumes, case.true_volumes_ml, ""),
        **_interval_figures(constant, volumes, case.true_volumes_ml, "_of_constant"),
        "error_auroc": [auroc(*_by_confidence(counts)[:, ::-1]) for counts in case.counts],
        "error_auroc_of_boundary": case.boundary_auroc,
        "calibration_error": list(map(_gaps, case.counts, model.temperatures)),
        "calibration_error_before": [_gaps(counts, 1.0) for counts in case.counts],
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
