"""Studies listed in a CSV file, one to a row."""

import csv
import io
import os
import re
from pathlib import Path

from custom_nets.errors import InputError, first_line
from custom_nets.studies.folders import stacked_study
from custom_nets.studies.labels import scheme_named
from custom_nets.studies.names import patient_of, scheme_suggested_by
from custom_nets.studies.sequences import SEQUENCES, sequence_named
from custom_nets.studies.study import Source, Study

_COLUMNS = {
    **dict.fromkeys(("case", "case_id", "id", "study", "name"), "case"),
    **dict.fromkeys(("label", "labels", "seg", "segmentation"), "labels"),
    **dict.fromkeys(("patient", "patient_id", "subject"), "patient"),
    **{column: column for column in ("image", "grade", "label_scheme")},
}


def read_case_list(path: Path, channel_order: tuple[str, ...] | None = None) -> list[Study]:
    """Relative paths start at the list's folder. Other columns, and rows above the header, are passed over."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} ({first_line(error)}); save it as CSV UTF-8") from error
    for table in tables:
        for line, row in enumerate(table, start=1):
            header = [_column(cell) for cell in row]
            if "case" in header and set(header) & {*SEQUENCES, "image", "labels"}:
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}, line {line}: two columns could be {repeated[0]}; rename one")
                rows = enumerate(table[line:], start=line + 1)
                return [
                    _study(path, number, dict(zip(header, map(str.strip, cells), strict=False)), channel_order)
                    for number, cells in rows
                    if "".join(cells).strip() and cells != row
                ]
    raise InputError(f"{path} has no header row; name its columns case, {', '.join(SEQUENCES)} and, if any, labels")


def _column(title: str) -> str | None:
    return sequence_named(title) or _COLUMNS.get("_".join(title.lower().split()))


def _study(path: Path, line: int, row: dict[str | None, str], channel_order: tuple[str, ...] | None) -> Study:
    case = row.get("case", "")
    if not case or case.startswith(".") or re.search(r"[/\\\x00-\x1f]", case):
        raise InputError(f"{path}, line {line}: {case!r} cannot name a folder; give the case another name")
    files = {
        column: (path.parent / os.path.expanduser(row[column].replace("\\", "/")))
        for column in (*SEQUENCES, "image", "labels")
        if row.get(column)
    }
    stacked = stacked_study(files["image"], channel_order) if "image" in files else Study(case)
    named = row.get("label_scheme")
    return Study(
        case=case,
        problem=stacked.problem,
        images=dict(stacked.images) | {name: Source(files[name]) for name in SEQUENCES if name in files},
        labels=(files["labels"],) if "labels" in files else (),
        scheme=scheme_named(named).name if named else stacked.scheme or scheme_suggested_by(case, *files.values()),
        patient=row.get("patient") or patient_of(case),
        grade=row.get("grade", "").upper() or None,
    )
