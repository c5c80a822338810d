"""Which cases each member leaves out, to be validated on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from custom_nets.core.options import count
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
    """

    def __init__(
        self, find_studies: Callable[[], Sequence[Study]] | None = None, folds: int = 0, first_fold: int = 0
    ) -> None:
        self.find_studies = find_studies or list
        self.folds, self.first_fold = count(folds, "--folds", 0), count(first_fold, "--first_fold", 0)

    def __iter__(self) -> Iterator[FoldedStudy]:
        return iter(self._dealt)

    @cached_property
    def _dealt(self) -> list[FoldedStudy]:
        studies = self.find_studies()
        grades = {study.patient_digest: study.grade or "" for study in studies}
        turns = {patient: turn for turn, patient in enumerate(sorted(grades, key=lambda name: (grades[name], name)))}
        if (folds := min(self.folds, len(turns))) < 2:
            return list(map(FoldedStudy, studies))
        return [FoldedStudy(s, (turns[s.patient_digest] - self.first_fold) % folds, folds) for s in studies]


def assign_folds(data: Iterable[FoldedStudy | Mapping[str, str]], validation: bool = False) -> list[FoldedStudy]:
    """MONAI Label's ``{"image", "label"}`` pairs are all for training, or all for every member's ``validation``."""
    return [
        item if isinstance(item, FoldedStudy) else FoldedStudy(served_labelled_study(item), folds=int(validation))
        for item in data
    ]
