"""Which cases each member leaves out, to be validated on."""

import hashlib
from collections.abc import Sequence
from typing import Any

from custom_nets.networks import Ensemble
from custom_nets.options import count
from custom_nets.studies.study import Study


def patient_digest(study: Study) -> str:
    """Enough to recognise a patient's name again, without storing it in a weights file."""
    return hashlib.sha256((study.patient or study.case).encode()).hexdigest()[:10]


def assign_folds(studies: Sequence[Study], network: Ensemble, folds: int, first_fold: int = 0) -> list[dict[str, Any]]:
    """``{"study", "left_out_by"}`` for each study: member ``i`` leaves out fold ``first_fold + i``, wrapping round.

    Patients are dealt to the folds in turn, grade by grade, so that one patient's scans stay together and the
    folds are stratified. With ``folds`` of 0 or 1, or only one patient, nothing is left out.
    """
    grades = {patient_digest(study): study.grade or "" for study in studies}
    patients = sorted(grades, key=lambda patient: (grades[patient], patient))
    folds, first_fold = min(count(folds, "--folds", 0), len(patients)), count(first_fold, "--first_fold", 0)
    turn, members = {patient: index for index, patient in enumerate(patients)}, range(len(network.members))
    return [
        {
            "study": study,
            "left_out_by": [
                i for i in members if folds > 1 and (first_fold + i - turn[patient_digest(study)]) % folds == 0
            ],
        }
        for study in studies
    ]
