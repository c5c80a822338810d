"""What one labelled case tells of the ensemble, reduced to a few kilobytes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from monai.transforms import Transform
from scipy import ndimage
from scipy.special import logit

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import REGIONS, WT, nest
from custom_nets.core.morphology import NEAR_TUMOUR_MM, Spacing, bounding_box, neighbourhood
from custom_nets.core.overlap import dice
from custom_nets.evaluation.measures.lesions import lesion_scores
from custom_nets.evaluation.measures.uncertainty import auroc
from custom_nets.inference.keys import StudyData
from custom_nets.inference.model_grid import to_scan_grid
from custom_nets.inference.postprocessing import Postprocessor, Thresholds
from custom_nets.networks import Ensemble
from custom_nets.studies.reading.label_files import regions_in_scan, schemes_of
from custom_nets.studies.study import Study
from custom_nets.trust.signs import Signs, read_signs

LOGIT_EDGES = np.linspace(-14, 14, 281)
LOGITS = (LOGIT_EDGES[1:] + LOGIT_EDGES[:-1]) / 2


@dataclass(frozen=True)
class Observation:
    """A region that the case's labels or sequences do not tell has NaN for its scores and volumes, and no counts.

    Attributes:
        original: whether it is the study itself, and not a degraded copy.
        dice: (candidates, 3) after each candidate's post-processing, and ``volumes_ml`` likewise.
        lesion_dice: likewise, for an original among several candidates; otherwise NaN.
        counts: (3, 2, logits) near the tumour: the voxels outside and inside each true region, by logit.
        boundary_auroc: (3,) for error, of nearness to the predicted boundary; NaN for a copy.
    """

    patient: str
    original: bool
    sequences: tuple[str, ...]
    slice_mm: float
    signs: Signs
    dice: np.ndarray
    lesion_dice: np.ndarray
    volumes_ml: np.ndarray
    true_volumes_ml: np.ndarray
    counts: np.ndarray
    boundary_auroc: np.ndarray


def refuse_learned_patients(studies: Sequence[Study], ensemble: Ensemble) -> None:
    learned = set(ensemble.training_record.get("patients", ()))
    remedy = "the weights learned from this patient, so the calibration would be optimistically biased; leave it out"
    raise_all(str(study.error(remedy)) for study in studies if study.patient_digest in learned)


class ObserveCased(Transform):
    """Makes ``observation``. Constructing it checks every study's labels and patient."""

    def __init__(
        self, studies: Sequence[Study], network: Ensemble, label_scheme: str | None, candidates: Sequence[Thresholds]
    ) -> None:
        refuse_learned_patients(studies, network)
        schemes = schemes_of(studies, label_scheme)
        raise_all(str(scheme) for scheme in schemes.values() if isinstance(scheme, InputError))
        self.schemes = {case: scheme for case, scheme in schemes.items() if not isinstance(scheme, InputError)}
        self.candidates = candidates

    def __call__(self, data: StudyData) -> StudyData:
        scan, original, scheme = data["scan"], "degradation" not in data, self.schemes[data["scan"].study.case]
        spacing, voxel_mm3, measured = tuple(scan.frame.spacing), scan.frame.voxel_mm3, len(data["samples"].regions)
        # A copy's thick slices may miss much of a small tumour, so only the original can tell misplaced labels.
        truth = regions_in_scan(scan, scheme) if original else regions_in_scan(scan, scheme, least_inside=0)
        probabilities = np.asarray(data["probabilities"])
        found = nest(probabilities > 0.5)
        box = bounding_box(truth[WT] | found[WT], np.ceil(NEAR_TUMOUR_MM / scan.frame.spacing))
        truth, found = truth[:, *box], found[:, *box]
        known = np.where(np.arange(len(REGIONS)) < min(measured, len(scheme.regions)), 1, np.nan)
        postprocess = Postprocessor(probabilities[:, *box], voxel_mm3, measured)
        by_lesion = spacing if original and len(self.candidates) > 1 else None
        scores = _score_candidates(map(postprocess, self.candidates), truth, by_lesion) * known

        near = neighbourhood(truth[WT] | found[WT], spacing) & scan.brain[box]
        logits = np.clip(logit(to_scan_grid(data["fused"], scan)[:, *box][:, near]), LOGITS[0], LOGITS[-1])
        counts = [
            [np.histogram(values[true == inside], LOGIT_EDGES)[0] * (weight == 1) for inside in (False, True)]
            for values, true, weight in zip(logits, truth[:, near], known, strict=True)
        ]
        boundary = [
            _boundary_auroc(*pair, near, spacing) if original else None for pair in zip(found, truth, strict=True)
        ]
        observation = Observation(
            patient=scan.study.patient_digest,
            original=original,
            sequences=tuple(scan.images),
            slice_mm=data["scan"].slice_mm,
            signs=read_signs(data),
            dice=scores[0],
            lesion_dice=scores[1],
            volumes_ml=scores[2] * voxel_mm3 / 1000,
            true_volumes_ml=truth.sum(axis=(1, 2, 3)) * known * voxel_mm3 / 1000,
            counts=np.array(counts),
            boundary_auroc=np.array(boundary, float) * known,
        )
        return {"observation": observation}


def _score_candidates(results: Iterable[np.ndarray], truth: np.ndarray, spacing: Spacing | None) -> np.ndarray:
    """(Dice, lesion-wise Dice, voxels) x candidates x regions. Most candidates give a mask that is scored already."""
    scored, table = {}, []
    for regions in results:
        keys = [(region, hash(np.packbits(mask).tobytes())) for region, mask in enumerate(regions)]
        for key, mask, true in zip(keys, regions, truth, strict=True):
            if key not in scored:
                by_lesion = lesion_scores(mask, true, spacing, 0)["lesion_dice"] if spacing else np.nan
                scored[key] = dice(mask, true), by_lesion, np.count_nonzero(mask)
        table.append([scored[key] for key in keys])
    return np.moveaxis(np.array(table), -1, 0)


def _boundary_auroc(prediction: np.ndarray, truth: np.ndarray, near: np.ndarray, spacing: tuple) -> float | None:
    if not prediction.any():
        return None
    distance = ndimage.distance_transform_edt(prediction, spacing) + ndimage.distance_transform_edt(
        ~prediction, spacing
    )
    steps, wrong = np.rint(distance[near] * 10).astype(int), (prediction ^ truth)[near]
    return auroc(*(np.bincount(steps[among], minlength=steps.max() + 1)[::-1] for among in (wrong, ~wrong)))
