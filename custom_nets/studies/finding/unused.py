"""Image files that no study uses. They accompany a study, or else their folder is reported as an error."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from custom_nets.core.sequences import GAP, SEQUENCES
from custom_nets.studies.finding.names import IMAGE_SUFFIX, parse_name, study_folder
from custom_nets.studies.finding.tree import starts_like_dicom
from custom_nets.studies.study import Study

logger = logging.getLogger("custom_nets.results")

OTHER_FORMAT = re.compile(r"\.((img|hdr|mgh|mnc|brik|gipl)(\.gz)?|mgz|mnc2|par|rec|vtk|mif|nii\.\w+)$", re.I)
ARCHIVE = re.compile(r"\.(zip|tar(\.\w+)?|tgz|7z|rar)$", re.I)
NAMING = "name each study's files <case>_t1, _t1c, _t2 and _flair, ending in .nii.gz, .nii, .mha or .nrrd"
_NAMES_SHOWN = 4


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.name.upper() != "DICOMDIR" and starts_like_dicom(file.read(132))
    except OSError:
        return False


def unused_folders(paths: Iterable[Path], found: Sequence[tuple[Path, Study]], root: Path) -> dict[Path, str]:
    """For each folder with images that belong to none of the studies ``found``: what it holds, and the remedy."""
    cases, studies_in = {study.case.casefold() for _, study in found}, Counter(folder for folder, _ in found)
    places = {(folder, study.case.casefold()) for folder, study in found}

    def accompanies(path: Path) -> bool:
        folder, file = study_folder(path), parse_name(path.with_name(OTHER_FORMAT.sub(".nii", path.name)))
        if file and file.role in SEQUENCES:
            return (folder, (file.prefix or folder.name).casefold()) in places
        starts = (path.name[: gap.start()] for gap in re.finditer(GAP, path.name))
        nearest = next((studies_in[parent] for parent in path.parents if parent in studies_in), 0)
        return nearest == 1 or any(name.casefold() in cases for name in (*starts, *path.relative_to(root).parts))

    strays: dict[Path, list[Path]] = defaultdict(list)
    skipped: list[Path] = []
    for path in paths:
        (skipped if accompanies(path) else strays[study_folder(path)]).append(path)
    if skipped:
        logger.info("skipped %d further files that accompany the studies, such as %s", len(skipped), skipped[0].name)
    return {folder: _explain(folder, files) for folder, files in strays.items()}


def _explain(folder: Path, files: Sequence[Path]) -> str:
    names = ", ".join(path.name for path in files[:_NAMES_SHOWN]) + ", ..." * (len(files) > _NAMES_SHOWN)
    if any(IMAGE_SUFFIX.search(path.name) for path in files):
        return f"{folder} holds {names}, which make no study; {NAMING}, or give --t1, --t1c, --t2 and --flair"
    if any(OTHER_FORMAT.search(path.name) for path in files):
        return f"{folder} holds {names}, in a format that is not read; convert them to NIfTI"
    if any(ARCHIVE.search(path.name) for path in files):
        return f"{folder} holds the archives {names}; unpack them, or for DICOM add --raw"
    return f"{folder} holds {len(files)} DICOM files; for DICOM add --raw"
