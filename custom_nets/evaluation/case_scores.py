"""Every measure of one prediction, for each region."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from custom_nets.core.labels import REGIONS, WT, LabelScheme
from custom_nets.core.morphology import NEAR_TUMOUR_MM, Spacing, bounding_box, neighbourhood
from custom_nets.core.overlap import dice, sensitivity, specificity
from custom_nets.evaluation.measures.lesions import DILATIONS, lesion_scores
from custom_nets.evaluation.measures.surface import hd95_surface, score_borders
from custom_nets.evaluation.measures.uncertainty import error_detection, qu_brats_areas


@dataclass(frozen=True)
class LabelledPair:
    """All arrays are (x, y, z) on one grid. ``uncertainty`` has a map from 0 to 100 for some regions or none."""

    prediction: np.ndarray
    prediction_scheme: LabelScheme
    truth: np.ndarray
    truth_scheme: LabelScheme
    spacing: Spacing
    uncertainty: Mapping[str, np.ndarray] = field(default_factory=dict)
    brain: np.ndarray | None = None


def score_case(pair: LabelledPair) -> dict[str, dict[str, Any]]:
    """By region, then by column of scores.csv."""
    reach = np.maximum(np.ceil(NEAR_TUMOUR_MM / np.array(pair.spacing)), DILATIONS)
    box = bounding_box((pair.prediction | pair.truth) > 0, reach)
    predicted = pair.prediction_scheme.to_regions(np.ascontiguousarray(pair.prediction[box]))
    true = pair.truth_scheme.to_regions(np.ascontiguousarray(pair.truth[box]))
    near = neighbourhood(predicted[WT] | true[WT], pair.spacing) if pair.uncertainty else None
    voxel_ml, scores = float(np.prod(pair.spacing)) / 1000, {}
    for region, prediction, truth in zip(REGIONS, predicted, true, strict=True):
        distance = hd95_surface(prediction, truth, pair.spacing)
        row: dict[str, Any] = {
            "dice": dice(prediction, truth),
            "hd95_surface_mm": distance,
            **score_borders(prediction, truth, pair.spacing),
            "sensitivity": sensitivity(prediction, truth),
            "specificity": specificity(prediction, truth, pair.truth.size),
            **lesion_scores(prediction, truth, pair.spacing, distance),
            "volume_ml": np.count_nonzero(prediction) * voxel_ml,
            "true_volume_ml": np.count_nonzero(truth) * voxel_ml,
        }
        if (uncertainty := pair.uncertainty.get(region)) is not None:
            whole = [np.zeros_like(uncertainty, bool) for _ in range(2)]
            whole[0][box], whole[1][box] = prediction, truth
            # Flattened in the files' own order, in which masking is several times faster.
            flat = [each if each is None else each.ravel(order="F") for each in (*whole, uncertainty, pair.brain)]
            row |= qu_brats_areas(*flat) | {"qu_score_of_zeros": (row["dice"] + 2) / 3}  # type: ignore[arg-type]
            row |= error_detection((prediction ^ truth)[near], uncertainty[box][near])
        scores[region] = row
    return scores
