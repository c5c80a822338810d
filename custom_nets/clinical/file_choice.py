"""Which image file is a sequence where several fit it, as after converting a whole examination from DICOM."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from custom_nets.clinical.ranking import (
    MAY_HAVE_CONTRAST,
    NOT_AXIAL,
    PARTIAL,
    THICKER,
    WHOLE_BRAIN_MM,
    deciding_drawback,
)
from custom_nets.clinical.study import RawStudy
from custom_nets.core.errors import InputError
from custom_nets.studies.finding.names import day_in, parse_name, stem
from custom_nets.studies.finding.words import named_contrast, without_layout
from custom_nets.studies.reading.images import read_grid
from custom_nets.studies.study import Study


def with_best_files(found: Study, wanted: Collection[str]) -> RawStudy:
    """The study is marked: unlike DICOM's tags, nothing says that the files are of one examination.

    It keeps its problem if the rule cannot tell two files apart, or if they may be of different visits or people.
    """
    study = RawStudy(**vars(found))
    if not study.candidates or any(len(set(map(_origin, each))) > 1 for each in study.candidates.values()):
        return study
    try:
        ranked = {name: _rank(paths, name) for name, paths in study.candidates.items() if name in wanted}
    except InputError as error:
        return replace(study, problem=str(error))
    tied, alternatives, reasons = {}, {}, []
    for name, ((best, ours), *others) in ranked.items():
        why_not = {path: deciding_drawback(ours, theirs) for path, theirs in others}
        tied[name] = [best, *(path for path, reason in why_not.items() if reason is None)]
        if why_not:
            alternatives[name] = [f"{path.name}: {reason}" for path, reason in why_not.items()]
            reasons.append(f"{len(others) + 1} files fit {name}, and {best.name} was taken")
    if (study := study.with_files(tied)).problem:
        return study
    return replace(study, alternatives=alternatives, review_reasons=tuple(reasons))


def _origin(path: Path) -> tuple[str, int | None]:
    """Whose the file is, and its day, as far as its name tells. A short number in front counts as a series'."""
    name = parse_name(path)
    return re.sub(r"^\d{1,4}$", "", without_layout(name.prefix if name else "")).casefold(), day_in(path.name)


def _rank(paths: Collection[Path], sequence: str) -> list[tuple[Path, dict[str, float]]]:
    drawbacks = {path: _drawbacks(path, sequence) if len(paths) > 1 else {} for path in paths}
    return sorted(drawbacks.items(), key=lambda pair: list(pair[1].values()))


def _drawbacks(path: Path, sequence: str) -> dict[str, float]:
    grid = read_grid(path)
    steps = np.rint(grid.spacing)
    across = max((2, 1, 0), key=lambda axis: steps[axis])
    return {
        MAY_HAVE_CONTRAST: sequence == "T1" and named_contrast(stem(path)) is None,
        PARTIAL: grid.least_extent_mm < WHOLE_BRAIN_MM,
        THICKER: steps[across],
        NOT_AXIAL: abs(grid.affine[:3, across]).argmax() != 2,
    }
