"""What one labelled case tells of the ensemble, reduced to a few kilobytes."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import logit

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import WT, nest
from custom_nets.core.morphology import NEAR_TUMOUR_MM, bounding_box, neighbourhood
from custom_nets.core.overlap import dice
from custom_nets.evaluation.measures.uncertainty import auroc
from custom_nets.inference.keys import StudyData
from custom_nets.inference.postprocessing import Thresholds, postprocess
from custom_nets.networks import Ensemble
from custom_nets.studies.reading.label_files import regions_in_scan, schemes_of
from custom_nets.studies.study import Study
from custom_nets.trust.calibration.model import error_signs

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
    signs: np.ndarray
    dice: np.ndarray
    volumes_ml: np.ndarray
    true_volumes_ml: np.ndarray
    counts: np.ndarray
    boundary_auroc: np.ndarray


def candidate_thresholds(
    choices: Mapping[str, Sequence[Any]],
    current: Thresholds,
    ensemble: Ensemble,
    sequences: Any,
    sampling: Mapping[str, str],
) -> list[Thresholds]:
    """Every combination, mildest first. Weights that have thresholds get new ones only under the default settings."""
    if "thresholds" in ensemble.fitted and (
        sequences is not None or list(sampling.values()) != ["none", "mean", "none"]
    ):
        return [current]
    return [Thresholds(**dict(zip(choices, values, strict=True))) for values in itertools.product(*choices.values())]


class ObserveCased(Transform):
    """Makes ``observation``. Constructing it checks every study's labels and patient."""

    def __init__(
        self, studies: Sequence[Study], network: Ensemble, label_scheme: str | None, candidates: Sequence[Thresholds]
    ) -> None:
        learned = set(network.training_record.get("patients", ()))
        remedy = (
            "the weights learned from this patient, so the calibration would be optimistically biased; leave it out"
        )
        raise_all(str(study.error(remedy)) for study in studies if study.patient_digest in learned)
        schemes = schemes_of(studies, label_scheme)
        raise_all(str(scheme) for scheme in schemes.values() if isinstance(scheme, InputError))
        self.schemes = {case: scheme for case, scheme in schemes.items() if not isinstance(scheme, InputError)}
        self.candidates = candidates

    def __call__(self, data: StudyData) -> StudyData:
        scan = data["scan"]
        spacing, voxel_mm3 = tuple(scan.frame.spacing), scan.frame.voxel_mm3
        truth = regions_in_scan(scan, self.schemes[scan.study.case])
        raw, measured = nest(data["probabilities"] > 0.5), len(data["samples"].regions)
        box = bounding_box(truth[WT] | raw[WT], np.ceil(NEAR_TUMOUR_MM / scan.frame.spacing))
        truth, raw, probabilities = truth[:, *box], raw[:, *box], data["probabilities"][:, *box]
        known = np.where(np.arange(len(truth)) < min(measured, len(self.schemes[scan.study.case].regions)), 1, np.nan)

        scores, volumes = [], []
        for thresholds in self.candidates:
            regions = postprocess(probabilities, voxel_mm3, thresholds, measured)
            scores.append(list(map(dice, regions, truth)))
            volumes.append(list(map(np.count_nonzero, regions)))

        near = neighbourhood(truth[WT] | raw[WT], spacing) & scan.brain[box]
        logits = np.clip(logit(probabilities[:, near]), LOGITS[0], LOGITS[-1])
        counts = [
            [np.histogram(values[true == inside], LOGIT_EDGES)[0] * (weight == 1) for inside in (False, True)]
            for values, true, weight in zip(logits, truth[:, near], known, strict=True)
        ]
        observation = Observation(
            scan.study.case,
            tuple(scan.images),
            error_signs(data["samples"], data["fused"]),
            np.array(scores) * known,
            np.array(volumes) * known * voxel_mm3 / 1000,
            truth.sum(axis=(1, 2, 3)) * known * voxel_mm3 / 1000,
            np.array(counts),
            np.array([_boundary_auroc(*pair, near, spacing) for pair in zip(raw, truth, strict=True)], float),
        )
        return {"observation": observation}


def _boundary_auroc(prediction: np.ndarray, truth: np.ndarray, near: np.ndarray, spacing: tuple) -> float | None:
    if not prediction.any():
        return None
    distance = ndimage.distance_transform_edt(prediction, spacing) + ndimage.distance_transform_edt(
        ~prediction, spacing
    )
    steps, wrong = np.rint(distance[near] * 10).astype(int), (prediction ^ truth)[near]
    return auroc(*(np.bincount(steps[among], minlength=steps.max() + 1)[::-1] for among in (wrong, ~wrong)))
