"""The HTML pages' templates. A user's text stays text in them."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from custom_nets.core.labels import REGION_NAMES

_TEMPLATES = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["region_names"] = REGION_NAMES
PAGE_MARK = '<meta name="generator" content="gliomaseg">'


def render(template: str, **content: Any) -> str:
    """A page that needs no other file and no network."""
    return _TEMPLATES.get_template(template).render(content)
