"""A study as the scanner left it."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from custom_nets.clinical.dicom.series import Series
from custom_nets.clinical.dicom.volumes import Volume, grid_of, read_volume
from custom_nets.core.errors import InputError
from custom_nets.studies.finding.names import day_in
from custom_nets.studies.study import Source, Study


@dataclass(frozen=True)
class RawStudy(Study):
    """
    Attributes:
        brain_mask: the user's own, in the space of T1c.
        contrast_unknown: the tags do not tell whether T1 and T1c are the right way round.
        t1_optional: if the images do not tell either, the study may go with just one of them.
        t1_may_be_t1c: there is no T1c, and no tag denies that T1 has contrast agent. Its image may make it T1c.
        review_reasons: about the choice of series.
        alternatives: for each sequence, the series or files that were not chosen, and why if they fit.
    """

    brain_mask: Path | None = None
    contrast_unknown: bool = False
    t1_optional: bool = False
    t1_may_be_t1c: bool = False
    review_reasons: tuple[str, ...] = ()
    alternatives: Mapping[str, list[str]] = field(default_factory=dict)

    def describe_choice(self) -> Iterator[str]:
        for name, source in self.images.items():
            if isinstance(source, Series) or name in self.alternatives:
                pending = ", if the images agree" if self.contrast_unknown and name.startswith("T1") else ""
                pending += ", or T1c if its image shows contrast" * (self.t1_may_be_t1c and name == "T1")
                others = "".join(f"; not {other}" for other in self.alternatives.get(name, ()))
                yield f"{name} is {summary_of(source)}{pending}{others}"
        if absent := [name for name in self.alternatives if name not in self.images]:
            unused = ", ".join(self.alternatives[absent[0]])
            yield f"no series looks like {' or '.join(absent)}" + f"; unused are {unused}" * bool(unused)

    def header_problem(self) -> str | None:
        """Why the study cannot be read, as far as its headers tell."""
        try:
            for source in self.images.values():
                grid_of(source)
        except InputError as error:
            return str(error)
        return self.problem

    def contents(self) -> dict[str, str]:
        return {name: source["sha256"] for name, source in self.inputs().items()}

    def inputs(self) -> dict[str, dict[str, str]]:
        series = {name: each for name, each in self.images.items() if isinstance(each, Series)}
        files = {name: each for name, each in self.images.items() if name not in series}
        inputs = Study(self.case, files, problem=self.problem).inputs()
        inputs |= {name: {"file": str(each), "sha256": each.digest()} for name, each in series.items()}
        if self.brain_mask:
            mask = f"the brain mask for {inputs[self.reference]['file']}"
            with self._mask_unnamed():
                inputs["brain_mask"] = {"file": mask, "sha256": self.digest(self.brain_mask)}
        if self.contrast_unknown:
            inputs["first of T1 and T1c"], inputs["second of T1 and T1c"] = inputs.pop("T1"), inputs.pop("T1c")
        return inputs

    def read_brain_mask(self) -> Volume:
        with self._mask_unnamed():
            return read_volume(Source(cast(Path, self.brain_mask)))

    @contextmanager
    def _mask_unnamed(self) -> Iterator[None]:
        """Its path may hold the patient's name."""
        try:
            yield
        except InputError as error:
            path = cast(Path, self.brain_mask)
            raise InputError(
                str(error).replace(str(path), "the brain mask").replace(path.name, "the brain mask")
            ) from None


def summary_of(source: Source) -> str:
    return f"series {source.summary}" if isinstance(source, Series) else source.name


def identify(series: Series, shared_uid: bool = False) -> RawStudy:
    """The study that a series belongs to, as yet without images. Its name and patient are pseudonyms.

    Weights and training runs know their patients by these, so the formula must stay.
    """
    uid = series.first.text("StudyInstanceUID") or series.first.text("SeriesInstanceUID")
    person, day = series.first_known_as if any(series.patient) else (uid,), day_in(series.date)
    return RawStudy(
        f"study-{_digest(uid, *(*person, series.date) * shared_uid)[:10]}",
        patient=f"patient-{_digest(*person)[:10]}",
        # The shift is the same for all of a patient's studies, so it hides their dates and keeps their intervals.
        day=day and day + int(_digest("shift", *person)[:6], 16),
    )


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
