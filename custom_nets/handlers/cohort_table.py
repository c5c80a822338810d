"""The rows of ``cohort.csv``, and how they are joined with what people have added to it."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from custom_nets.core.labels import REGIONS
from custom_nets.core.tables import DELIMITERS, as_cell

_FIGURES = ("volume_ml", "low_ml", "high_ml", "estimated_dice", "vvc")
COLUMNS = (
    *("case", "status", *(f"{region}_{name}" for region in REGIONS for name in _FIGURES), "lesions", "reasons"),
    *(f"{region}_review" for region in REGIONS),
    *("corrected", "patient", "visit", "day", "sequences", "slice_mm", "source"),
)
Row = dict[str, str]


def cohort_rows(results: Sequence[Mapping[str, Any]], failures: Mapping[str, Mapping[str, Any]]) -> list[Row]:
    """One for each case, the failed ones first. A failure has a ``reason`` and the study's particulars."""
    rows = {result["case"]: _figures(result) for result in results}
    for case, failure in failures.items():
        earlier = "; the figures are those of an earlier result" * (case in rows)
        rows[case] = rows.get(case, {}) | {"case": case, "status": "failed", "reasons": failure["reason"] + earlier}
    studies = {**failures, **{result["case"]: result for result in results}}
    for case, visit in _visits(studies):
        own = {f"list_{key}" if key in COLUMNS else key: cell for key, cell in studies[case].get("columns", {}).items()}
        rows[case] |= visit | own
    return [{as_cell(column): as_cell(cell) for column, cell in rows[case].items()} for case in studies]


def _figures(result: Mapping[str, Any]) -> dict[str, Any]:
    row = {name: result.get(name) for name in ("case", "status", "corrected", "slice_mm")}
    for region, figures in result["regions"].items():
        low, high = figures["volume_interval_ml"] or (None, None)
        cells = {**figures, "low_ml": low, "high_ml": high}
        row |= {f"{region}_{name}": cells[name] for name in (*_FIGURES, "review")}
    row["source"] = next(iter(result["inputs"].values()))["file"]
    reasons = "; ".join([*result["review_reasons"], *result.get("omissions", ())])
    return row | {"lesions": len(result["lesions"]), "reasons": reasons, "sequences": " ".join(result["sequences"])}


def _visits(studies: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each case's patient and, where the dates are known, the visit's number and the days since the first."""
    cases_of: dict[str, dict[str, int | None]] = defaultdict(dict)
    for case, study in studies.items():
        cases_of[study.get("patient") or ""][case] = study.get("shifted_day")
    for patient, cases in cases_of.items():
        days = sorted({day for day in cases.values() if day is not None})
        for case, day in cases.items():
            visit = {} if day is None else {"visit": days.index(day) + 1, "day": day - days[0]}
            yield case, {"patient": patient} | visit


def read_table(content: bytes) -> list[list[tuple[str, str]]] | None:
    """Each row's titles and cells, as a spreadsheet may have saved them; ``None`` if they cannot be made out."""
    try:
        for delimiter in DELIMITERS:
            titles, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=delimiter)
            if "case" in titles:
                return [list(zip_longest(titles, cells, fillvalue="")) for cells in rows]
    except ValueError, csv.Error:
        pass
    return None


def with_added_columns(rows: Iterable[Row], table: Iterable[list[tuple[str, str]]]) -> list[Row]:
    added = {dict(pairs)["case"]: {t: cell for t, cell in pairs if t and t not in COLUMNS} for pairs in table}
    return [added.get(row["case"], {}) | row for row in rows]


def loses_edits(table: Iterable[list[tuple[str, str]]], *versions: Iterable[Row]) -> bool:
    """Whether the ``table`` has a cell that is in none of our ``versions`` of it."""
    ours = {(row["case"], *pair) for rows in versions for row in rows for pair in row.items()}
    return any(cell and (dict(pairs)["case"], title, cell) not in ours for pairs in table for title, cell in pairs)
