"""CSV tables for people to open, in which a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# A negative number is no formula.
_FORMULA = re.compile(r" *(?!-\d+([.,]\d+)?\Z)[-=+@\t\r]")
DELIMITERS = ",;\t"


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(map(as_cell, columns))
    for row in rows:
        table.writerow(as_cell(row.get(column)) for column in columns)
    return text.getvalue()


def as_cell(value: Any) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text
