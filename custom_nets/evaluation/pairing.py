"""Finding expert labels, and the prediction that belongs to each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from custom_nets.core.errors import InputError
from custom_nets.core.labels import REGION_SUFFIXES
from custom_nets.core.options import PathLike, user_path
from custom_nets.studies.finding.dataset_json import describe_folder
from custom_nets.studies.finding.discovery import NoStudies, find_studies, with_unique_names
from custom_nets.studies.finding.folders import image_files
from custom_nets.studies.finding.names import LABELS, parse_name, scheme_suggested_by, stem
from custom_nets.studies.study import Study

_KIND = re.compile(r"(^|[-_. ])(seg|segm|segmentation|labels?|pred|prediction|(brain[-_]?)?mask|brain)$", re.I)
_MAP = re.compile(rf"_({'|'.join(REGION_SUFFIXES.values())})$")


def find_references(dataset_dir: PathLike | None, channel_order: str | Iterable[str] | None = None) -> list[Study]:
    """The studies in ``dataset_dir`` or, where it has no images, one study for each label file."""
    try:
        studies = find_studies(dataset_dir, channel_order=channel_order)
    except NoStudies:
        studies = []
    root = user_path(dataset_dir, "--dataset_dir")
    if root.is_dir() and not any(study.labels or len(study.images) > 1 for study in studies):
        files = [(path, _case_of(path)) for path in image_files(root, skip_our_output=False) if not _is_map(path)]
        found = [(p.parent, Study(case, labels=(p,), scheme=_scheme_of(case, p))) for p, case in files]
        studies = with_unique_names(found)
    if not any(study.labels for study in studies):
        raise InputError(f"no expert labels in {root}; name them <case>_seg.nii.gz, or <case>.nii.gz in a folder alone")
    return studies


def files_by_case(folder: PathLike | None, flag: str, cases: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """The candidates for each case, flat or nested: ``<case>``, ``<case>_seg`` and the like, or ``<case>/seg``."""
    root = user_path(folder, flag)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder; correct {flag}")
    exact, loose = defaultdict(list), defaultdict(list)
    for path in image_files(root, skip_our_output=False):
        exact[stem(path).casefold()].append(path)
        loose[_case_of(path).casefold()].append(path)
        # The zoo's bundle writes <case>_t1ce_seg.
        if (inner := parse_name(path.with_name(_case_of(path)))) and inner.role != LABELS and _KIND.search(stem(path)):
            loose[inner.prefix.casefold()].append(path)
    found = {case: tuple(exact[case.casefold()] or loose[case.casefold()]) for case in cases}
    if not any(found.values()):
        raise InputError(f"nothing in {root} is named after a case such as {cases[0]}.nii.gz; correct {flag}")
    return found


def _scheme_of(case: str, path: Path) -> str | None:
    """Converting a data set for nnU-Net keeps its cases' names and renumbers its labels."""
    converted = path.parent.name in ("labelsTr", "labelsTs", "gt_segmentations")
    return describe_folder(path.parent).scheme or (None if converted else scheme_suggested_by(case, path))


def _case_of(path: Path) -> str:
    return _KIND.sub("", stem(path)) or path.parent.name


def _is_map(path: Path) -> bool:
    return bool(_MAP.search(stem(path)))
