"""What one labelled case tells of the ensemble, reduced to a few kilobytes."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import logit

from custom_nets.errors import InputError, raise_all
from custom_nets.metrics.neighbourhood import NEAR_TUMOUR_MM, within
from custom_nets.metrics.overlap import dice
from custom_nets.metrics.uncertainty import auroc
from custom_nets.networks import Ensemble
from custom_nets.studies.frame import bounding_box
from custom_nets.studies.label_files import regions_in_scan, schemes_of
from custom_nets.studies.labels import WT
from custom_nets.studies.study import Study
from custom_nets.training.folds import patient_digest
from custom_nets.transforms.postprocessing import (
    AllCoreIfNoned,
    DropDoubtfulLesionsd,
    DropSmallLesionsd,
    SmallEnhancingToNecrosisd,
    Thresholds,
)
from custom_nets.transforms.summary import measurable_regions

LOGIT_EDGES = np.linspace(-14, 14, 281)
LOGITS = (LOGIT_EDGES[1:] + LOGIT_EDGES[:-1]) / 2


@dataclass(frozen=True)
class Observation:
    """A region that the case's sequences cannot show has NaN for its Dice and volumes, and no counts.

    Attributes:
        dice: (candidates, 3) after each candidate's post-processing, and ``volumes_ml`` likewise.
        counts: (3, 2, logits) near the tumour: the voxels outside and inside each true region, by logit.
        boundary_auroc: (3,) for error, of nearness to the predicted boundary.
    """

    case: str
    sequences: tuple[str, ...]
    doubts: np.ndarray
    dice: np.ndarray
    volumes_ml: np.ndarray
    true_volumes_ml: np.ndarray
    counts: np.ndarray
    boundary_auroc: np.ndarray


def candidate_thresholds(
    lesion_mm3: Sequence[float],
    enhancing_mm3: Sequence[float],
    keep: Thresholds | None,
    lesion_confidence: Sequence[float] = (0,),
) -> list[Thresholds]:
    """Every combination, mildest first; or only the thresholds to ``keep``."""
    combinations = itertools.product(lesion_confidence, lesion_mm3, enhancing_mm3, (False, True))
    return (
        [keep]
        if keep
        else [Thresholds(lesion, enhancing, core, sure) for sure, lesion, enhancing, core in combinations]
    )


class ObserveCased(Transform):
    """Makes ``result`` an :class:`Observation`. Constructing it checks every study's labels and patient."""

    def __init__(
        self, studies: Sequence[Study], network: Ensemble, label_scheme: str | None, candidates: Sequence[Thresholds]
    ) -> None:
        learned = set(network.training_record.get("patients", ()))
        remedy = "the weights learned from this patient, so the calibration would be too hopeful; leave it out"
        raise_all(str(study.error(remedy)) for study in studies if patient_digest(study) in learned)
        schemes = schemes_of(studies, label_scheme)
        raise_all(str(scheme) for scheme in schemes.values() if isinstance(scheme, InputError))
        self.schemes = {case: scheme for case, scheme in schemes.items() if not isinstance(scheme, InputError)}
        self.candidates = candidates

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        scan = data["scan"]
        spacing, voxel_mm3 = tuple(scan.frame.spacing), scan.frame.voxel_mm3
        truth = regions_in_scan(scan, self.schemes[scan.study.case])
        box = bounding_box(truth[WT] | data["regions"][WT], np.ceil(NEAR_TUMOUR_MM / scan.frame.spacing))
        truth, raw, probabilities = truth[:, *box], data["regions"][:, *box], data["probabilities"][:, *box]
        known = np.where(np.arange(len(truth)) < len(measurable_regions(scan)), 1, np.nan)

        scores, volumes = [], []
        by_lesion_rules = itertools.groupby(self.candidates, attrgetter("min_lesion_mm3", "min_lesion_confidence"))
        for (lesion_mm3, confidence), group in by_lesion_rules:
            large = DropSmallLesionsd(lesion_mm3)({"scan": scan, "regions": raw, "probabilities": probabilities})
            cleaned = DropDoubtfulLesionsd(confidence)(large)["regions"]
            for thresholds in group:
                regions = cleaned.copy()
                SmallEnhancingToNecrosisd(thresholds.min_enhancing_mm3).apply(regions, voxel_mm3)
                AllCoreIfNoned(thresholds.all_core_if_none).apply(regions, voxel_mm3)
                scores.append(list(map(dice, regions, truth)))
                volumes.append(list(map(np.count_nonzero, regions)))

        near = within(truth[WT] | raw[WT], spacing) & scan.brain[box]
        logits = np.clip(logit(probabilities[:, near]), LOGITS[0], LOGITS[-1])
        counts = [
            [np.histogram(values[true == inside], LOGIT_EDGES)[0] * (weight == 1) for inside in (False, True)]
            for values, true, weight in zip(logits, truth[:, near], known, strict=True)
        ]
        observation = Observation(
            scan.study.case,
            tuple(scan.images),
            data["doubts"],
            np.array(scores) * known,
            np.array(volumes) * known * voxel_mm3 / 1000,
            truth.sum(axis=(1, 2, 3)) * known * voxel_mm3 / 1000,
            np.array(counts),
            np.array([_boundary_auroc(*pair, near, spacing) for pair in zip(raw, truth, strict=True)], float),
        )
        return {"result": observation}


def _boundary_auroc(prediction: np.ndarray, truth: np.ndarray, near: np.ndarray, spacing: tuple) -> float | None:
    if not prediction.any():
        return None
    distance = ndimage.distance_transform_edt(prediction, spacing) + ndimage.distance_transform_edt(
        ~prediction, spacing
    )
    steps, wrong = np.rint(distance[near] * 10).astype(int), (prediction ^ truth)[near]
    return auroc(*(np.bincount(steps[among], minlength=steps.max() + 1)[::-1] for among in (wrong, ~wrong)))
