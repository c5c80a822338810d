"""The cohort's page and table, least trustworthy study first."""

from collections.abc import Iterable, Mapping
from typing import Any

from ignite.engine import Engine

from custom_nets.files import write_text
from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.inferers.cohort import StudyEvents
from custom_nets.pages import as_csv, render
from custom_nets.uncertainty.measures import trust


def least_trusted_first(results: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(results, key=lambda result: (trust(result), result["case"]))


class CohortPageHandler:
    """``cohort.html`` and ``cohort.csv``: the studies of this run, done now or earlier, and those that failed."""

    def __init__(self, output: OutputFolder) -> None:
        self.output = output

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(StudyEvents.COHORT_DONE, self._write)

    def _write(self, engine: Any) -> None:
        if not (results := least_trusted_first(engine.results)):
            return
        failed = [{"case": case, "status": "failed", "reasons": reason} for case, reason in engine.failures.items()]
        rows = list(map(_row, results))
        write_text(self.output.folder / "cohort.csv", as_csv([*failed, *rows], list(rows[0])))
        write_text(self.output.folder / "cohort.html", render("cohort.html", results=results, failures=engine.failures))


def _row(result: Mapping[str, Any]) -> dict[str, Any]:
    row = {"case": result["case"], "status": "review" if result["review"] else "ok"}
    for region, figures in result["regions"].items():
        low, high = figures["volume_interval_ml"] or (None, None)
        cells = {"volume_ml": figures["volume_ml"], "low_ml": low, "high_ml": high}
        cells |= {name: figures[name] for name in ("estimated_dice", "vvc")}
        row |= {f"{region}_{name}": cell for name, cell in cells.items()}
    return row | {"lesions": len(result["lesions"]), "reasons": "; ".join(result["review_reasons"])}
