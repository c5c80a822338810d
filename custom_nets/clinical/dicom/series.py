"""DICOM images sorted into series: stacks of parallel slices with one contrast."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from custom_nets.clinical.dicom.files import DicomFile
from custom_nets.clinical.dicom.tags import tag_text, tag_texts
from custom_nets.studies.finding.words import known_words, named_contrast
from custom_nets.studies.study import Source

# What an enhanced (multi-frame) image calls some tags, and their classic names.
_ENHANCED_NAMES = {
    "FrameType": "ImageType",
    "EffectiveEchoTime": "EchoTime",
    "InversionTimes": "InversionTime",
    "ContrastBolusAgentAdministered": "ContrastBolusAgent",
}
_KEYWORDS = (
    *"""SOPClassUID SOPInstanceUID SeriesInstanceUID StudyInstanceUID PatientID PatientName PatientBirthDate StudyDate
    SeriesDate SeriesNumber SeriesDescription ProtocolName RepetitionTime ScanningSequence EchoPulseSequence
    EchoPlanarPulseSequence InversionRecovery AcquisitionContrast ComplexImageComponent DiffusionBValue StackID Rows
    Columns ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleSlope RescaleIntercept""".split(),  # noqa: SIM905
    *_ENHANCED_NAMES.values(),
    *_ENHANCED_NAMES,
)
_TAGS = {keyword: Tag(keyword) for keyword in _KEYWORDS}
_TELL_STACKS_APART = ("StudyDate", "PatientID", "SeriesInstanceUID", "ImageType", "ComplexImageComponent", "StackID")
_GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_PLANES = ("sagittal", "coronal", "axial")
# Between these echo times, in milliseconds, an image is neither T1- nor T2-weighted for sure.
SHORT_ECHO_MS, LONG_ECHO_MS = 40, 60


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

    @cached_property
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
        description: as the scanner has it, so it may name the patient. Show only the ``summary``.
        first_known_as: the ``identity`` of its patient's earliest series in the tree.
        lost_files: how many of its files lack a place in space, as damaged ones do.
    """

    path: Path = field(repr=False)
    label: str
    slices: Sequence[Slice] = field(repr=False, compare=False)
    description: str = field(repr=False)
    first_known_as: tuple[str, ...] = field(default=(), repr=False)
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
    def identity(self) -> tuple[str, ...]:
        """The patient as this series spells it."""
        keywords = ("PatientID", "PatientName", "PatientBirthDate")
        return tuple(self.first.text(keyword).strip("^ ").casefold() for keyword in keywords)

    @property
    def patient_name(self) -> str:
        return " ".join(re.findall(r"\w+", self.first.text("PatientName").casefold()))

    @property
    def patient(self) -> tuple[str, ...]:
        """Names are misspelt and changed, so the name counts only where the ID may be a placeholder, like ANON or 0."""
        identifier = self.first.text("PatientID").casefold()
        name = "" if re.search("[1-9]", identifier) else self.patient_name
        return identifier, name, self.first.text("PatientBirthDate")

    @property
    def date(self) -> str:
        return self.first.text("StudyDate") or self.first.text("SeriesDate")

    @property
    def examination(self) -> tuple:
        """Where an anonymiser has removed the date, the study's UID must stand for it."""
        return self.patient, self.date or self.first.text("StudyInstanceUID")

    @property
    def summary(self) -> str:
        """Enough to tell it from others. Of its description only known words are shown, so no name can be."""
        words = " ".join(word[0] for word in known_words(self.description))
        # What is left of "sans gado" would say the opposite.
        denial = ", without contrast" if named_contrast(self.description) is False else ""
        return f'{self.label} "{words}" ({len(self.slices)} {self.first.plane} slices{denial})'

    def digest(self) -> str:
        """Of the files' contents, whatever their names."""
        return hashlib.sha256(b"".join(hashlib.sha256(file.content()).digest() for file in self.files)).hexdigest()


def read_slices(file: DicomFile, header: Dataset) -> Iterator[Slice]:
    """Each frame of an MR image that has a place in space."""
    if tag_text(header, "Modality") != "MR":
        return
    try:
        shared = _tags(header) | _group_tags(*header.get("SharedFunctionalGroupsSequence") or [])
        frames = [shared | _group_tags(own) for own in header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]]
    except Exception:  # Sequences are parsed only now, and may be cut short.
        return
    for frame, tags in enumerate(frames):
        found = Slice(file, frame, tags)
        if all(len(found.numbers(keyword)) == length for keyword, length in _GEOMETRY.items()):
            yield found


def sort_into_series(slices: Iterable[Slice], lost_files: Mapping[str | None, int], root: Path) -> list[Series]:
    """Echoes, phase images, stacks and planes that share a series are separated."""
    groups: dict[tuple, dict[tuple, Slice]] = defaultdict(dict)
    for each in slices:
        key = (each.number("SeriesNumber"), *map(each.text, _TELL_STACKS_APART), each.plane)
        # The same image may have been exported twice.
        groups[key][each.text("SOPInstanceUID"), each.frame, each.text("ImagePositionPatient")] = each
    stacks = [stack for key in sorted(groups) for stack in _echoes(list(groups[key].values()))]
    found = []
    for stack, description in zip(stacks, _descriptions([stack[0] for stack in stacks]), strict=True):
        ordered = sorted(stack, key=lambda each: each.numbers("ImagePositionPatient") @ stack[0].normal)
        lost = lost_files.get(stack[0].text("SeriesInstanceUID"), 0)
        found.append(Series(path=root, label="", slices=ordered, description=description, lost_files=lost))
    earliest = {each.patient: each.identity for each in sorted(found, key=lambda each: each.date, reverse=True)}
    return number_series([replace(each, first_known_as=earliest[each.patient]) for each in found])


def _echoes(slices: list[Slice]) -> list[list[Slice]]:
    """Interleaved halves of one stack may differ a little in echo time, and either half would pass for a whole."""
    echoes: list[list[Slice]] = []
    for each in sorted(slices, key=lambda each: each.number("EchoTime")):
        if not echoes or each.number("EchoTime") > 1.05 * echoes[-1][0].number("EchoTime"):
            echoes.append([])
        echoes[-1].append(each)
    return echoes


def _descriptions(firsts: Sequence[Slice]) -> Iterator[str]:
    """Of each series, by its first slice.

    A text that series of short and of long echoes share describes their examination, as GE's name of a protocol does.
    "BRAIN W/WO + DTI" must not make each of them a diffusion series.
    """
    keywords, bearers = ("SeriesDescription", "ProtocolName"), defaultdict(set)
    for first, keyword in itertools.product(firsts, keywords):
        bearers[first.text("StudyInstanceUID"), first.text(keyword)].add(first)

    def is_its_own(first: Slice, text: str) -> bool:
        sharing = bearers[first.text("StudyInstanceUID"), text]
        short = {each.text("SeriesInstanceUID") for each in sharing if 0 < each.number("EchoTime") <= SHORT_ECHO_MS}
        long = {each.text("SeriesInstanceUID") for each in sharing if each.number("EchoTime") >= LONG_ECHO_MS}
        return not (short and long and short != long)

    for first in firsts:
        yield next((text for text in map(first.text, keywords) if text and is_its_own(first, text)), "")


def number_series(found: Iterable[Series]) -> list[Series]:
    """Each with its label, in order."""
    labelled = []
    for number, group in itertools.groupby(sorted(found, key=lambda each: each.number), lambda each: each.number):
        for index, series in enumerate(stacks := list(group)):
            letters = "z" * (index // 26) + chr(ord("a") + index % 26)
            labelled.append(replace(series, label=f"{number:.0f}{letters * (len(stacks) > 1)}"))
    return labelled


def _group_tags(*groups: Dataset) -> dict[str, str]:
    elements = (group[tag] for group in groups for tag in group.keys() if not tag.is_private)  # noqa: SIM118
    items = (item for element in elements if element.VR == "SQ" for item in element.value)
    return {keyword: text for item in items for keyword, text in _tags(item).items() if text}


def _tags(dataset: Dataset) -> dict[str, str]:
    present = [keyword for keyword, tag in _TAGS.items() if tag in dataset]
    return {_ENHANCED_NAMES.get(keyword, keyword): text for keyword, text in tag_texts(dataset, present).items()}
