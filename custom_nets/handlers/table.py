"""The short table at the end of a run."""

import logging
from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine

from custom_nets.core.labels import REGIONS
from custom_nets.handlers.cohort_page import least_trusted_first
from custom_nets.inference.engine import StudyEvents

logger = logging.getLogger("custom_nets.results")
_MOST_ROWS = 20


def _verdict(result: Mapping[str, Any]) -> str:
    return ("; ".join(result["review_reasons"]) or "no") + " (corrected)" * result["corrected"]


class VolumeTable:
    """Logs each study's volumes, the least trustworthy first."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(StudyEvents.COHORT_DONE, self._log)

    def _log(self, engine: Any) -> None:
        if not (results := least_trusted_first(engine.results)):
            return
        width = max(len(result["case"]) for result in [*results[:_MOST_ROWS], {"case": "case"}])
        lines = ["case".ljust(width) + "".join(f"{region + ' mL':>9}" for region in REGIONS) + "  review"]
        for result in results[:_MOST_ROWS]:
            volumes = (result["regions"][region]["volume_ml"] for region in REGIONS)
            cells = "".join(f"{'-':>9}" if volume is None else f"{volume:9.1f}" for volume in volumes)
            lines.append(f"{result['case']:{width}}{cells}  {_verdict(result)}")
        marked = sum(result["review"] for result in results)
        lines.append(f"{len(results)} segmented, {marked} marked for review, {len(engine.failures)} failed")
        logger.info("\n".join(lines))
