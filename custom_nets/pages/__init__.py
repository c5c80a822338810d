"""HTML pages and CSV tables for people to open. In both, a user's text stays text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from custom_nets.studies.labels import REGION_NAMES

_TEMPLATES = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["region_names"] = REGION_NAMES
PAGE_MARK = '<meta name="generator" content="gliomaseg">'
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def render(template: str, **content: Any) -> str:
    """A page that needs no other file and no network."""
    return _TEMPLATES.get_template(template).render(content)


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(columns)
    for row in rows:
        cells = (row.get(column) for column in columns)
        table.writerow(
            f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(_FORMULA_STARTS) else c for c in cells
        )
    return text.getvalue()
