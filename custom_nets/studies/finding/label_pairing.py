"""Which label file is a study's own."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from custom_nets.studies.finding.names import NamedFile, first_choices, join_name, parse_name, study_folder
from custom_nets.studies.study import Study

_HOLDS_LABELS = re.compile(r"label|seg|mask|truth|annot|(?<![a-z])gt(?![a-z])", re.I)
_HOLDS_PREDICTIONS = re.compile(r"pred|infer|output|result", re.I)


def with_labels(found: list[tuple[Path, Study]], labels: list[NamedFile]) -> list[tuple[Path, Study]]:
    """A study's labels lie beside it, or carry its name in a folder whose own name says that it holds labels."""
    studies_in = Counter(folder for folder, _ in found)
    namesakes = Counter(study.case.casefold() for _, study in found)
    beside: dict[tuple[Path, str], list[NamedFile]] = defaultdict(list)
    apart: dict[str, list[NamedFile]] = defaultdict(list)
    for file in labels:
        folder, name = study_folder(file.path), join_name(file.prefix, file.suffix).casefold()
        if folder in studies_in:
            beside[folder, name].append(file)
        else:
            apart[name or folder.name.casefold()].append(file)

    def own(folder: Path, study: Study) -> list[NamedFile]:
        case = study.case.casefold()
        like_images = [name for source in study.images.values() if (name := parse_name(source.path))]
        names = {case, *(join_name(name.prefix, name.suffix).casefold() for name in like_images)}
        if files := [
            file for name in sorted(names | {""} if studies_in[folder] == 1 else names) for file in beside[folder, name]
        ]:
            return files
        files = _nearest_label_folder(folder, apart[case])
        # With fewer label files than studies of that name, nothing says whose they are.
        return files if namesakes[case] <= len(apart[case]) else []

    return [(folder, replace(study, labels=tuple(first_choices(own(folder, study))))) for folder, study in found]


def _nearest_label_folder(folder: Path, files: list[NamedFile]) -> list[NamedFile]:
    by_shared_depth = defaultdict(list)
    for file in files:
        shared = Path(os.path.commonpath([folder, file.path]))
        way = str(file.path.parent.relative_to(shared))
        if _HOLDS_LABELS.search(way) and not _HOLDS_PREDICTIONS.search(way):
            by_shared_depth[len(shared.parts)].append(file)
    return by_shared_depth[max(by_shared_depth, default=0)]
