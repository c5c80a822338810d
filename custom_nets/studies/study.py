"""A study: the files of one examination, before any is read."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from custom_nets.core.errors import InputError
from custom_nets.core.sequences import reference_among
from custom_nets.studies.reading.images import Grid, read_image


@dataclass(frozen=True)
class Source:
    """An image file, or one volume of a 4D file."""

    path: Path
    volume: int | None = None

    def __str__(self) -> str:
        return str(self.path) if self.volume is None else f"{self.path} (volume {self.volume})"

    def read(self) -> tuple[np.ndarray, Grid]:
        """All the file's volumes (volumes, x, y, z), and their grid."""
        return read_image(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def place(self) -> str:
        return str(self.path.parent)


@dataclass(frozen=True)
class Study:
    """
    Attributes:
        case: the name of the study's outputs, unique in its cohort.
        images: the source of each sequence that is to be used.
        labels: the candidates for the expert label file; exactly one, if the study is to be learned from or scored.
        scheme: the label scheme that the files' names or their dataset.json point to.
        stated_scheme: the one that was given for this very study, as in a list. It overrules ``--label_scheme``.
        patient: the same for all of one person's studies, as far as their names tell.
        grade: as listed, or from a folder named HGG or LGG.
        day: of the examination, counted from an origin that is the same for one patient's studies.
        columns: the cells of a list's further columns, which the cohort's table repeats.
        problem: why the files do not make a study. Reading raises it, so that other studies can go on.
        candidates: if the problem is that several files fit a sequence, those of every sequence.
    """

    case: str
    images: Mapping[str, Source] = field(default_factory=dict)
    labels: tuple[Path, ...] = ()
    scheme: str | None = None
    stated_scheme: str | None = None
    patient: str = ""
    grade: str | None = None
    day: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    problem: str | None = None
    candidates: Mapping[str, Sequence[Path]] = field(default_factory=dict)

    def with_files(self, fitting: Mapping[str, Sequence[Path]]) -> Self:
        """With the only file that fits each sequence, or else with a problem."""
        for name, (first, *others) in fitting.items():
            if others:
                remedy = "move one away, or name the files with --t1, --t1c, --t2 and --flair"
                problem = f"{first} and {others[0].name} both look like {name}; {remedy}"
                return replace(self, problem=problem, candidates=fitting)
        images = {name: Source(path) for name, (path,) in fitting.items()}
        return replace(self, images=images, problem=None, candidates={})

    def error(self, reason: object) -> InputError:
        """An error that names the case, once."""
        return InputError(f"{self.case}: {str(reason).removeprefix(f'{self.case}: ')}")

    @property
    def reference(self) -> str:
        return reference_among(self.images)

    @property
    def patient_digest(self) -> str:
        """Enough to recognise the patient's name again, without storing it in a weights file."""
        return hashlib.sha256((self.patient or self.case).encode()).hexdigest()[:10]

    @property
    def label_file(self) -> Path:
        if not self.labels:
            raise self.error(self.problem or f"no label file; put {self.case}_seg.nii.gz beside the images")
        if len(self.labels) > 1:
            raise self.error(f"{' and '.join(map(str, self.labels))} both look like its labels; move one away")
        return self.labels[0]

    def digest(self, path: Path) -> str:
        """The SHA-256 of one of the study's files."""
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise self.error(f"cannot read {path} ({error.strerror}); check its path and permissions") from error

    def contents(self) -> dict[str, str]:
        """For each sequence, text that changes whenever its voxels might."""
        if self.problem:
            raise self.error(self.problem)
        digests = {path: self.digest(path) for path in {source.path for source in self.images.values()}}
        return {
            name: digests[source.path] + ("" if source.volume is None else f":{source.volume}")
            for name, source in self.images.items()
        }

    def particulars(self) -> dict[str, Any]:
        """What a result records of the study besides its images. A change in these needs no new segmentation."""
        return {"patient": self.patient, "grade": self.grade, "shifted_day": self.day, "columns": dict(self.columns)}

    def inputs(self) -> dict[str, dict[str, str]]:
        """What a result records of where it came from."""
        return {name: {"file": str(self.images[name]), "sha256": sha} for name, sha in self.contents().items()}
