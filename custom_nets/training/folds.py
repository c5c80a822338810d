"""Which cases each member leaves out, to be validated on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from torch import nn

from custom_nets.core.options import PathLike, amount, count
from custom_nets.networks import load_ensemble
from custom_nets.studies.finding.served import served_labelled_study
from custom_nets.studies.study import Study


@dataclass(frozen=True)
class FoldedStudy:
    """Members ``first_member``, ``first_member + folds`` and so on leave the study out; with no folds, none does."""

    study: Study
    first_member: int = 0
    folds: int = 0

    def left_out_by(self, member: int) -> bool:
        return self.folds > 0 and member % self.folds == self.first_member


class Folds:
    """Member ``i`` leaves out fold ``first_fold + i``, wrapping round. With one fold or patient, nothing is left out.

    Patients are dealt to the folds in turn, grade by grade, so that one patient's scans stay together and the
    folds are stratified. Studies are looked for only when needed: MONAI Label brings its own.

    Args:
        calibration_share: of the patients, who are set aside for calibration and belong to no fold.
        weights: those that the run starts from. Patients from whom they learned are not set aside.
    """

    def __init__(
        self,
        find_studies: Callable[[], Sequence[Study]] | None = None,
        folds: int = 0,
        first_fold: int = 0,
        calibration_share: float = 0,
        weights: PathLike | Sequence[PathLike] | None = None,
        plug_ins: Sequence[nn.Module] = (),
    ) -> None:
        self.find_studies = cache(find_studies or list)
        self.calibration_share = amount(calibration_share, "--calibration_share")
        self.weights, self.plug_ins = weights, plug_ins
        self.folds, self.first_fold = count(folds, "--folds", 0), count(first_fold, "--first_fold", 0)

    def __iter__(self) -> Iterator[FoldedStudy]:
        return iter(self._assigned)

    @cached_property
    def set_aside(self) -> list[Study]:
        patients = _patient_ranks(self.find_studies())
        if not (wanted := round(self.calibration_share * len(patients))):
            return []
        record = load_ensemble(self.weights, self.plug_ins).training_record if self.weights else {}
        unseen = [patient for patient in patients if patient not in record.get("patients", ())]
        # Evenly spaced, so that each grade has its share.
        chosen = {unseen[index * len(unseen) // wanted] for index in range(wanted) if unseen}
        return [study for study in self.find_studies() if study.patient_digest in chosen]

    @cached_property
    def _assigned(self) -> list[FoldedStudy]:
        aside = {study.case for study in self.set_aside}
        ranks = _patient_ranks(studies := [study for study in self.find_studies() if study.case not in aside])
        if (folds := min(self.folds, len(ranks))) < 2:
            return list(map(FoldedStudy, studies))
        return [FoldedStudy(s, (ranks[s.patient_digest] - self.first_fold) % folds, folds) for s in studies]


def _patient_ranks(studies: Sequence[Study]) -> dict[str, int]:
    """Grade by grade, and within a grade in the arbitrary order of the digests."""
    grades = {study.patient_digest: study.grade or "" for study in studies}
    return {patient: rank for rank, patient in enumerate(sorted(grades, key=lambda name: (grades[name], name)))}


def assign_folds(data: Iterable[FoldedStudy | Mapping[str, str]], validation: bool = False) -> list[FoldedStudy]:
    """MONAI Label's ``{"image", "label"}`` pairs are all for training, or all for every member's ``validation``."""
    return [
        item if isinstance(item, FoldedStudy) else FoldedStudy(served_labelled_study(item), folds=int(validation))
        for item in data
    ]
