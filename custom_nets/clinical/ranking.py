"""What the rules for choosing among series and among image files share.

A rule gives each candidate its drawbacks, in order. The first in which two differ decides, and less is better.
"""

from collections.abc import Mapping

WHOLE_BRAIN_MM = 110
MAY_HAVE_CONTRAST = "it may have contrast"
PARTIAL = "it covers less of the brain"
THICKER = "its slices are thicker"
NOT_AXIAL = "it is not axial"


def deciding_drawback(ours: Mapping[str, float], theirs: Mapping[str, float]) -> str | None:
    """``None`` if the rule cannot tell the two apart."""
    return next((reason for reason in ours if ours[reason] != theirs[reason]), None)
