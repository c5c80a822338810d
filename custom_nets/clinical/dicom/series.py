"""DICOM images sorted into series: stacks of parallel slices with one contrast."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from custom_nets.clinical.dicom.files import DicomFile, headers
from custom_nets.clinical.dicom.privacy import without_identity
from custom_nets.studies.study import Source

# The tags that are kept, each with the name that an enhanced (multi-frame) image gives it, if that differs.
_TAGS = {
    "ImageType": "FrameType",
    "EchoTime": "EffectiveEchoTime",
    "InversionTime": "InversionTimes",
    "ContrastBolusAgent": "ContrastBolusAgentAdministered",
} | dict.fromkeys(
    """SOPInstanceUID SeriesInstanceUID StudyInstanceUID PatientID PatientName PatientBirthDate StudyDate SeriesDate
    SeriesNumber SeriesDescription ProtocolName RepetitionTime ScanningSequence DiffusionBValue Rows Columns
    ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleSlope RescaleIntercept""".split(),  # noqa: SIM905
    "",
)
_GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_PLANES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of a file. ``tags`` are text, and the parts of a multiple value are joined by backslashes."""

    file: DicomFile
    frame: int
    tags: Mapping[str, str] = field(repr=False)

    def text(self, keyword: str) -> str:
        return self.tags.get(keyword, "")

    def numbers(self, keyword: str) -> np.ndarray:
        """Empty if the tag is absent or is not numbers."""
        try:
            values = np.array(self.text(keyword).split("\\"), float)
        except ValueError:
            return np.empty(0)
        return values if np.isfinite(values).all() else np.empty(0)

    def number(self, keyword: str, absent: float = 0.0) -> float:
        return float(next(iter(self.numbers(keyword)), absent))

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.numbers("ImageOrientationPatient").reshape(2, 3))

    @property
    def plane(self) -> str:
        return _PLANES[abs(self.normal).argmax()]


@dataclass(frozen=True, kw_only=True)
class Series(Source):
    """
    Attributes:
        label: the series number, with a letter if several share it. Users name a series by this.
        slices: in order along their normal.
        lost_files: how many of its files lack a place in space, as damaged ones do.
    """

    path: Path = field(repr=False)
    label: str
    slices: Sequence[Slice] = field(repr=False, compare=False)
    lost_files: int = 0

    def __str__(self) -> str:
        return f"{self.name} ({self.first.text('SeriesInstanceUID')})"

    @property
    def name(self) -> str:
        return f"series {self.label}"

    @property
    def place(self) -> str:
        return "the DICOM study"

    @property
    def first(self) -> Slice:
        return self.slices[0]

    @property
    def number(self) -> float:
        return self.first.number("SeriesNumber")

    @property
    def files(self) -> list[DicomFile]:
        return list(dict.fromkeys(each.file for each in self.slices))

    @property
    def description(self) -> str:
        """As the scanner has it. Show only the ``summary``."""
        return self.first.text("SeriesDescription") or self.first.text("ProtocolName")

    @property
    def patient(self) -> tuple[str, ...]:
        return tuple(
            self.first.text(key).strip("^ ").casefold() for key in ("PatientID", "PatientName", "PatientBirthDate")
        )

    @property
    def date(self) -> str:
        return self.first.text("StudyDate") or self.first.text("SeriesDate")

    @property
    def examination(self) -> tuple:
        """Where an anonymiser has removed the date, the study's UID must stand for it."""
        return self.patient, self.date or self.first.text("StudyInstanceUID")

    @property
    def summary(self) -> str:
        """Enough to tell it from others, and nothing that names the patient."""
        text = without_identity(self.description, *self.patient[1:])
        return f'{self.label} "{text}" ({len(self.slices)} {self.first.plane} slices)'

    def digest(self) -> str:
        """Of the files' contents, whatever their names."""
        return hashlib.sha256(b"".join(hashlib.sha256(file.content()).digest() for file in self.files)).hexdigest()


def find_series(root: Path) -> list[Series]:
    """The MR series at or below ``root``. Echoes, phase images and planes that share a series are parted."""
    groups: dict[tuple, dict[tuple, Slice]] = defaultdict(dict)
    lost: Counter[str] = Counter()
    for file, header in headers(root):
        if not (slices := list(_slices(file, header))) and header.get("Modality") == "MR":
            lost[str(header.get("SeriesInstanceUID"))] += 1
        for each in slices:
            examination = (each.text(key) for key in ("StudyDate", "PatientID", "SeriesInstanceUID", "ImageType"))
            key = (each.number("SeriesNumber"), *examination, round(each.number("EchoTime")), each.plane)
            # The same image may have been exported twice.
            groups[key][each.text("SOPInstanceUID"), each.frame, each.text("ImagePositionPatient")] = each
    found = []
    for number, keys in itertools.groupby(sorted(groups), lambda key: key[0]):
        stacks = [list(groups[key].values()) for key in keys]
        for index, stack in enumerate(stacks):
            normal, letters = stack[0].normal, "z" * (index // 26) + chr(ord("a") + index % 26)
            slices = [stack[i] for i in np.argsort([each.numbers("ImagePositionPatient") @ normal for each in stack])]
            label, uid = f"{number:.0f}{letters * (len(stacks) > 1)}", stack[0].text("SeriesInstanceUID")
            found.append(Series(path=root, label=label, slices=slices, lost_files=lost[uid]))
    return found


def _slices(file: DicomFile, header: Dataset) -> Iterator[Slice]:
    if header.get("Modality") != "MR":
        return
    shared = _tags(header) | _group_tags(*header.get("SharedFunctionalGroupsSequence") or [])
    for frame, groups in enumerate(header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        found = Slice(file, frame, shared | _group_tags(groups))
        if all(len(found.numbers(keyword)) == length for keyword, length in _GEOMETRY.items()):
            yield found


def _group_tags(*groups: Dataset) -> dict[str, str]:
    items = (
        item
        for group in groups
        for element in group
        if element.VR == "SQ" and not element.is_private
        for item in element.value
    )
    return {keyword: text for item in items for keyword, text in _tags(item).items()}


def _tags(dataset: Dataset) -> dict[str, str]:
    def text(keyword: str) -> str:
        try:
            value: Any = dataset.get(keyword) if keyword else None
        except Exception:  # Tags are decoded only now, and anonymisers leave malformed ones.
            return ""
        parts = value if isinstance(value, MultiValue | list) else [value]
        return "\\".join(str(part).strip() for part in parts if part is not None)

    return {keyword: found for keyword, enhanced in _TAGS.items() if (found := text(keyword) or text(enhanced))}
