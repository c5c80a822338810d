"""A cohort's means, their intervals, and the comparison with a baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from custom_nets.core.labels import REGIONS
from custom_nets.core.version import __version__
from custom_nets.evaluation.cohort_scores import CohortScores
from custom_nets.evaluation.failure import has_failed
from custom_nets.evaluation.statistics import spearman, with_interval

MEASURES = (
    *("dice", "hd95_surface_mm", "hd95_pooled_mm", "nsd_05mm", "nsd_1mm", "sensitivity", "specificity"),
    *("lesion_dice", "lesion_hd95", "lesion_tp", "lesion_fp", "lesion_fn"),
    *("qu_dice_auc", "qu_ftp_auc", "qu_ftn_auc", "qu_score", "qu_score_of_zeros"),
    *("error_auroc", "calibration_error", "interval_covers"),
)
COLUMNS = ("case", "region", *MEASURES, "volume_ml", "true_volume_ml", "vvc", "estimated_dice", "marked")
COLUMNS_OF_SCHEMES = ("label_scheme", "prediction_scheme")
DEFINITIONS = {
    "dice": "1 if both masks are empty, 0 if one is.",
    "hd95_surface_mm": "BraTS 2023: area-weighted, the larger of two directions. 0 if both are empty, 374 if one is.",
    "hd95_pooled_mm": "BraTS up to 2021, and 2026: both directions pooled. Left out if either mask is empty.",
    "nsd_*": "Normalised surface Dice within 0.5 mm (BraTS 2026) and 1 mm. 1 if both masks are empty, 0 if one is.",
    "sensitivity": "With an empty truth: 1 if the prediction is empty too, and otherwise 0.",
    "specificity": "Over the whole grid.",
    "lesion_*": "BraTS 2023: three dilations; true lesions of up to 50 mm3 are ignored; 374 mm for each error.",
    "qu_*": "QU-BraTS, 41 thresholds. The score is from 0 to 1; qu_score_of_zeros is that of an all-zero map.",
    "error_auroc": "Of uncertainty for a wrong voxel, within 10 mm of the true or the predicted tumour.",
    "calibration_error": "Expected calibration error over the same voxels, reading uncertainty as entropy.",
    "failed": "A case fails if its WT Dice is under 0.75, or its TC or ET Dice is under 0.5 with over 1 mL wrong.",
    "missing": "A missing prediction scores Dice 0 and 374 mm in every region.",
    "intervals": "95% percentile bootstrap over cases.",
}


def _table(rows: Sequence[dict[str, Any]], column: str) -> np.ndarray:
    """(cases, regions), with NaN for a blank."""
    return np.array([row.get(column) for row in rows], float).reshape(-1, len(REGIONS))


def _means(table: np.ndarray) -> dict[str, Any]:
    return {region: with_interval(table[:, i]) for i, region in enumerate(REGIONS)} | {"mean": with_interval(table)}


def _error_against_vvc(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Spearman's correlation, and the R² of the AU-Net paper's quadratic fit, of 1 - Dice against the VVC."""
    summary = {}
    for index, region in enumerate(REGIONS):
        pairs = np.column_stack([_table(rows, "vvc")[:, index], 1 - _table(rows, "dice")[:, index]])
        vvc, error = (pairs := pairs[~np.isnan(pairs).any(axis=1)]).T
        if len(np.unique(vvc)) > 3 and error.std():
            unexplained = np.var(error - np.polynomial.Polynomial.fit(vvc, error, 2)(vvc)) / error.var()
            summary[region] = {"spearman": with_interval(pairs, spearman), "quadratic_r2": float(1 - unexplained)}
    return summary


def _assess_estimates(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """How well the estimated Dice and the volume intervals held, for each region and over all of them."""
    estimates, dice = _table(rows, "estimated_dice"), _table(rows, "dice")
    pairs = np.stack([estimates, dice + 0 * estimates], axis=-1)
    correlations = {region: with_interval(pairs[:, index], spearman) for index, region in enumerate(REGIONS)}
    return {
        "bias": _means(estimates - dice),
        "spearman": correlations | {"mean": with_interval(pairs, spearman)},
        "coverage": _means(_table(rows, "interval_covers")),
    }


def _count_verdicts(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The counts are of the cases whose prediction says whether to review it."""
    failed = has_failed(*(_table(rows, column) for column in ("dice", "volume_ml", "true_volume_ml")))
    marked = _table(rows, "marked")[:, 0]
    return {
        "failed_cases": [row["case"] for row, fails in zip(rows[:: len(REGIONS)], failed, strict=True) if fails],
        "verdicts": {
            name: {"cases": int(np.isfinite(marked[group]).sum()), "marked": int(np.nansum(marked[group]))}
            for name, group in (("failed", failed), ("others", ~failed))
        },
    }


def _comparison(scores: CohortScores, baseline: CohortScores) -> dict[str, Any]:
    shared = {row["case"] for row in scores.rows} & {row["case"] for row in baseline.rows}
    ours, theirs = ([row for row in each.rows if row["case"] in shared] for each in (scores, baseline))
    differences = {measure: _means(_table(ours, measure) - _table(theirs, measure)) for measure in MEASURES}
    return {
        "baseline_dir": str(baseline.folder),
        "cases": len(shared),
        "missing": baseline.missing,
        "other_images": baseline.other_images,
        "differences": {measure: means for measure, means in differences.items() if means["mean"]},
    }


def summarise(scores: CohortScores, baseline: CohortScores | None = None) -> dict[str, Any]:
    """The content of summary.json. ``differences`` are these scores minus the baseline's, paired by case."""
    means = {measure: _means(_table(scores.rows, measure)) for measure in MEASURES}
    return {
        "version": __version__,
        "prediction_dir": str(scores.folder),
        "cases": len(scores.rows) // len(REGIONS),
        "missing": scores.missing,
        "other_images": scores.other_images,
        "corrected": scores.corrected,
        "unlabelled": scores.unlabelled,
        "failures": list(dict.fromkeys([*scores.failures, *(baseline.failures if baseline else [])])),
        **{f"{key}s": sorted({row[key] for row in scores.rows if key in row}) for key in COLUMNS_OF_SCHEMES},
        "means": {measure: each for measure, each in means.items() if each["mean"]},
        "error_against_vvc": _error_against_vvc(scores.rows),
        "estimates": _assess_estimates(scores.rows),
        **_count_verdicts(scores.rows),
        "comparison": baseline and _comparison(scores, baseline),
        "definitions": DEFINITIONS,
    }
