"""The HTML pages: their templates, scripts and pictures. A user's text stays text in them."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from custom_nets.core.labels import REGION_NAMES

PAGE_MARK = '<meta name="generator" content="gliomaseg">'
THUMBNAIL_SUFFIX = "_thumbnail.jpg"
_STATUS_NAMES = {"failed": "Failed", "review": "Review", "unassessed": "Not assessed", "ok": "No warning"}
_TEMPLATES = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"region_names": REGION_NAMES, "status_names": _STATUS_NAMES, "thumbnail": THUMBNAIL_SUFFIX}


def render(template: str, **content: Any) -> str:
    """A page that needs no network."""
    return _TEMPLATES.get_template(template).render(content)
