"""Finding, reading and checking a study. Nothing here needs torch."""

from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.study import Study

__all__ = ["Study", "find_studies"]
