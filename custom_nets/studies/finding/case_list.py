"""Studies listed in a CSV file, one to a row."""

import csv
import io
import os
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.labels import scheme_named
from custom_nets.core.sequences import SEQUENCES, sequence_named
from custom_nets.core.tables import DELIMITERS
from custom_nets.studies.finding.folders import stacked_study
from custom_nets.studies.finding.names import IMAGE_SUFFIX, day_in, patient_of, scheme_suggested_by
from custom_nets.studies.study import Source, Study

_COLUMNS = {
    **dict.fromkeys(("case", "case_id", "id", "study", "name"), "case"),
    **dict.fromkeys(("label", "labels", "seg", "segmentation"), "labels"),
    **dict.fromkeys(("patient", "patient_id", "subject"), "patient"),
    **{column: column for column in ("image", "grade", "label_scheme", "dicom", "series", "brain_mask")},
}


@dataclass(frozen=True)
class Row:
    """``cells`` are by our name for their column, and ``own_cells`` by the title of each further column."""

    case: str
    cells: dict[str, str]
    own_cells: dict[str, str]
    folder: Path
    problem: str | None = None

    def file(self, column: str) -> Path | None:
        """A relative path starts at the list's folder."""
        cell = self.cells.get(column)
        return self.folder / os.path.expanduser(cell.replace("\\", "/")) if cell else None


def read_rows(path: Path) -> list[Row]:
    """Rows above the header, empty rows and repeats of the header are skipped."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = {mark: _read_table(text, mark) for mark in DELIMITERS}
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} ({first_line(error)}); save it as CSV UTF-8") from error
    for mark, table in tables.items():
        for line, titles in table.items():
            header = [name for name in map(_column, titles) if name]
            if "case" in header and set(header) & {*SEQUENCES, "image", "labels", "dicom"}:
                if repeated := [name for name in header if header.count(name) > 1]:
                    raise InputError(f"{path}, line {line}: two columns could be {repeated[0]}; rename one")
                rows = {number: cells for number, cells in table.items() if number >= line and any(cells)}
                for number, cells in rows.items():
                    if _has_swallowed_rows(titles, cells, mark):
                        raise InputError(f'{path}, line {number}: a quote (") is not closed; close or remove it')
                if len(rows) == 1:
                    raise InputError(f"no studies in {path}; add a row for each below the header")
                return [_row(path, number, titles, cells) for number, cells in rows.items() if cells != titles]
    raise InputError(f"{path} has no header row; name its columns case, {', '.join(SEQUENCES)} and, if any, labels")


def _read_table(text: str, delimiter: str) -> dict[int, list[str]]:
    """Each row by the line on which it starts."""
    reader, table, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), {}, 1
    for cells in reader:
        table[line], line = [cell.strip() for cell in cells], reader.line_num + 1
    return table


def _has_swallowed_rows(titles: list[str], cells: list[str], delimiter: str) -> bool:
    """A note may span lines. A path may not, nor may a note's further lines have the cells of a row."""
    last = max(index for index, title in enumerate(titles) if _column(title))
    return any(
        _column(title) or line.count(delimiter) >= last or IMAGE_SUFFIX.search(line)
        for title, cell in zip_longest(titles, cells, fillvalue="")
        for line in cell.splitlines()[1:]
    )


def _column(title: str) -> str | None:
    return sequence_named(title) or _COLUMNS.get("_".join(title.lower().split()))


def _row(path: Path, line: int, titles: list[str], cells: list[str]) -> Row:
    pairs, where = list(zip_longest(titles, cells, fillvalue="")), f"{path}, line {line}"
    named = {column: cell for title, cell in pairs if (column := _column(title))}
    own: dict[str, str] = {}
    for index, (title, cell) in enumerate(pairs, start=1):
        if (title or cell) and _column(title) in (None, "grade"):
            own[title if title and title not in own else f"{title or 'column'} {index}"] = cell
    problem = f"{where} has more cells than the header; put quotes around a cell that holds the delimiter"
    return Row(
        folder_name(named["case"], where), named, own, path.parent, problem if any(cells[len(titles) :]) else None
    )


def folder_name(case: object, source: str) -> str:
    if not isinstance(case, str):
        raise InputError(f"{source} arrived as {case!r}, which is not text; start the name with a letter")
    if not case or case.startswith(".") or re.search(r"[/\\\x00-\x1f]", case):
        raise InputError(f"{source}: {case!r} cannot name a folder; give the case another name")
    return case


def listed_study(row: Row, channel_order: tuple[str, ...] | None) -> Study:
    case, files = row.case, {name: file for name in (*SEQUENCES, "image", "labels") if (file := row.file(name))}
    stacked = stacked_study(files["image"], channel_order) if "image" in files else Study(case)
    unread = "it is listed as DICOM; add --raw" if row.file("dicom") and not files.keys() - {"labels"} else None
    dates = (cell for title, cell in row.own_cells.items() if title.lower() == "date")
    named = row.cells.get("label_scheme")
    return Study(
        case=case,
        problem=row.problem or unread or stacked.problem,
        images=dict(stacked.images) | {name: Source(files[name]) for name in SEQUENCES if name in files},
        labels=(files["labels"],) if "labels" in files else (),
        scheme=stacked.scheme or scheme_suggested_by(case, *files.values()),
        stated_scheme=scheme_named(named).name if named else None,
        patient=row.cells.get("patient") or patient_of(case),
        grade=row.cells.get("grade", "").upper() or None,
        day=day_in(next(dates, "")),
        columns=row.own_cells,
    )
