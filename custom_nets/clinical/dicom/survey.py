"""All the DICOM in a tree, sorted into examinations. Nothing here shows a path, which may name the patient."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, uid
from tqdm import tqdm

from custom_nets.clinical.dicom.files import member_names, read_headers
from custom_nets.clinical.dicom.series import Series, Slice, number_series, read_slices, sort_into_series
from custom_nets.clinical.dicom.tags import tag_text
from custom_nets.clinical.dicom.weighting import (
    FEWEST_SLICES,
    described_contrast,
    is_anatomical,
    names_an_agent,
    weighting,
)
from custom_nets.core.errors import InputError
from custom_nets.studies.finding.names import IMAGE_SUFFIX
from custom_nets.studies.finding.tree import walk
from custom_nets.studies.finding.unused import ARCHIVE, OTHER_FORMAT, is_dicom

# Philips files its exam cards and raw data under the same modality and series, and they hold no slice.
_MR_IMAGES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
_LOST_SERIES = "it holds a series whose files are damaged or lack their position; export it again, or move it away"


@dataclass(frozen=True)
class Survey:
    """
    Attributes:
        series: labelled as if they were all one examination's.
        images: the files in other formats than DICOM.
        unreadable: the reason for each link, folder or file that cannot be read, and so may hold part of a study.
        without_series: what each folder or archive holds whose files belong to no MR examination.
    """

    series: list[Series]
    images: list[Path]
    unreadable: dict[Path, str]
    without_series: dict[Path, str]


def survey_tree(root: Path) -> Survey:
    slices: list[Slice] = []
    lost: dict[str | None, list[Path]] = defaultdict(list)
    others: dict[Path, set[tuple]] = defaultdict(set)
    unreadable: dict[Path, str] = {}
    images, archives, mixed = [], [], []
    for path in tqdm(list(walk(root, unreadable.__setitem__)), "Reading headers", leave=False, disable=None):
        if IMAGE_SUFFIX.search(path.name) or (OTHER_FORMAT.search(path.name) and not is_dicom(path)):
            images.append(path)
            continue
        if ARCHIVE.search(path.name):
            archives.append(path)
        try:
            if any(IMAGE_SUFFIX.search(name) or ARCHIVE.search(name) for name in member_names(path)):
                mixed.append(path)
            for file, header in read_headers(path):
                slices += (found := list(read_slices(file, header)))
                if not found:
                    others[file.place].add((tag_text(header, "StudyInstanceUID"), tag_text(header, "Modality")))
                    if _should_have_slices(header):
                        lost[tag_text(header, "SeriesInstanceUID")].append(file.place)
        except InputError as error:
            unreadable[path] = str(error)
    places, studies = {each.file.place for each in slices}, {each.text("StudyInstanceUID") for each in slices}
    without_series = dict.fromkeys(_places_of_lost_series(lost, slices), _LOST_SERIES) | {
        place: _describe({kind for study, kind in files if not study or study not in studies})
        for place, files in others.items()
        if place not in places and any(not study or study not in studies for study, _ in files)
    }
    for path in set(archives) - {*places, *others, *unreadable}:
        without_series[path] = (
            "that file holds no MR series in DICOM; give a folder or a zip, and unpack other archives"
        )
    without_series |= dict.fromkeys(
        mixed, "only the DICOM files of a zip are read, and it holds image files or archives; unpack it"
    )
    lost_files = {series: len(files) for series, files in lost.items()}
    return Survey(sort_into_series(slices, lost_files, root), images, unreadable, without_series)


def _should_have_slices(header: Dataset) -> bool:
    """Screen shots and projections have no place in space. A header without a class is a damaged one."""
    derived = (tag_text(header, "ImageType") or "").startswith("DERIVED")
    kind, modality = (tag_text(header, keyword) for keyword in ("SOPClassUID", "Modality"))
    return not derived and kind in (*_MR_IMAGES, None) and modality in ("MR", None)


def _places_of_lost_series(lost: Mapping[str | None, list[Path]], slices: Iterable[Slice]) -> Iterator[Path]:
    """A study would go on without such a series, as if it had never been acquired."""
    found = {each.text("SeriesInstanceUID") for each in slices}
    for series in lost.keys() - found:
        # A few files that name no series may be slices of those that were found, and then show as gaps.
        yield from (place for place, count in Counter(lost[series]).items() if series or count >= FEWEST_SLICES)


def _describe(modalities: Iterable[str | None]) -> str:
    # Only the standard's short codes are repeated.
    kinds = sorted({kind if kind and kind.isupper() and len(kind) < 9 else "damaged" for kind in modalities})
    return f"it holds {' and '.join(kinds)} DICOM files, but no MR series; export it again, or move it away"


def sort_into_examinations(found: Iterable[Series]) -> Iterator[list[Series]]:
    """One patient's series of one day are one examination, unless several study UIDs each have the same sequence.

    An anonymiser may give everyone one name and one date, and their series must never be mixed.
    """
    days: dict[tuple, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for series in found:
        days[series.examination][series.first.text("StudyInstanceUID")].append(series)
    for studies in days.values():
        kinds = Counter(kind for study in studies.values() for kind in set(map(_kind, filter(is_anatomical, study))))
        apart = any(count > 1 for count in kinds.values())
        for examination in studies.values() if apart else [list(itertools.chain(*studies.values()))]:
            yield number_series(examination)


def _kind(series: Series) -> tuple:
    contrast = described_contrast(series) or names_an_agent(series)
    return weighting(series), weighting(series) == "T1" and contrast


def common_place(examination: Sequence[Series]) -> Path:
    return Path(os.path.commonpath([file.place for series in examination for file in series.files]))


def position(path: Path, root: Path) -> list[str]:
    """Finds a path without its names: 3, 1 is the first entry of the root's third, in alphabetical order."""
    steps = [step for step in reversed((path, *path.parents)) if root in step.parents]
    entries = ([name for name in os.listdir(step.parent) if not name.startswith(".")] for step in steps)
    return [
        str(sorted(names, key=str.casefold).index(step.name) + 1) for step, names in zip(steps, entries, strict=True)
    ]
