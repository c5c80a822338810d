"""Studies listed in a CSV file, one to a row."""

import csv
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.labels import scheme_named
from custom_nets.core.sequences import SEQUENCES, sequence_named
from custom_nets.studies.finding.folders import stacked_study
from custom_nets.studies.finding.names import patient_of, scheme_suggested_by
from custom_nets.studies.study import Source, Study

_COLUMNS = {
    **dict.fromkeys(("case", "case_id", "id", "study", "name"), "case"),
    **dict.fromkeys(("label", "labels", "seg", "segmentation"), "labels"),
    **dict.fromkeys(("patient", "patient_id", "subject"), "patient"),
    **{column: column for column in ("image", "grade", "label_scheme", "dicom", "series", "brain_mask")},
}


@dataclass(frozen=True)
class Row:
    """``cells`` are by column, each under our name for it."""

    case: str
    cells: dict[str | None, str]
    folder: Path

    def file(self, column: str) -> Path | None:
        """A relative path starts at the list's folder."""
        cell = self.cells.get(column)
        return self.folder / os.path.expanduser(cell.replace("\\", "/")) if cell else None


def read_case_list(path: Path, channel_order: tuple[str, ...] | None = None) -> list[Study]:
    return [_study(row, channel_order) for row in read_rows(path)]


def read_rows(path: Path) -> list[Row]:
    """Unknown columns, and rows above the header, are skipped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} ({first_line(error)}); save it as CSV UTF-8") from error
    for table in tables:
        for line, row in enumerate(table, start=1):
            header = [_column(cell) for cell in row]
            if "case" in header and set(header) & {*SEQUENCES, "image", "labels", "dicom"}:
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}, line {line}: two columns could be {repeated[0]}; rename one")
                rows = enumerate(table[line:], start=line + 1)
                return [
                    _row(path, number, header, cells)
                    for number, cells in rows
                    if "".join(cells).strip() and cells != row
                ]
    raise InputError(f"{path} has no header row; name its columns case, {', '.join(SEQUENCES)} and, if any, labels")


def _column(title: str) -> str | None:
    return sequence_named(title) or _COLUMNS.get("_".join(title.lower().split()))


def _row(path: Path, line: int, header: list[str | None], cells: list[str]) -> Row:
    named = dict.fromkeys(header, "") | dict(zip(header, map(str.strip, cells), strict=False))
    return Row(folder_name(named["case"], f"{path}, line {line}"), named, path.parent)


def folder_name(case: object, source: str) -> str:
    if not isinstance(case, str):
        raise InputError(f"{source} arrived as {case!r}, which is not text; start the name with a letter")
    if not case or case.startswith(".") or re.search(r"[/\\\x00-\x1f]", case):
        raise InputError(f"{source}: {case!r} cannot name a folder; give the case another name")
    return case


def _study(row: Row, channel_order: tuple[str, ...] | None) -> Study:
    case, files = row.case, {name: file for name in (*SEQUENCES, "image", "labels") if (file := row.file(name))}
    if row.file("dicom") and not files:
        return Study(case, problem="it is listed as DICOM; segment it with --raw")
    stacked = stacked_study(files["image"], channel_order) if "image" in files else Study(case)
    named = row.cells.get("label_scheme")
    return Study(
        case=case,
        problem=stacked.problem,
        images=dict(stacked.images) | {name: Source(files[name]) for name in SEQUENCES if name in files},
        labels=(files["labels"],) if "labels" in files else (),
        scheme=stacked.scheme or scheme_suggested_by(case, *files.values()),
        stated_scheme=scheme_named(named).name if named else None,
        patient=row.cells.get("patient") or patient_of(case),
        grade=row.cells.get("grade", "").upper() or None,
    )
