"""The cohort's page and table, least trustworthy study first."""

from collections.abc import Iterable, Mapping
from typing import Any

from ignite.engine import Engine, Events

from custom_nets.core.labels import REGIONS
from custom_nets.core.tables import as_csv
from custom_nets.core.writing import refuse_to_replace, write_text
from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.handlers.pages import PAGE_MARK, render
from custom_nets.inference.engine import StudyEvents
from custom_nets.trust.verdict import trust_score

_FIGURES = ("volume_ml", "low_ml", "high_ml", "estimated_dice", "vvc")
_COLUMNS = ("case", "status", *(f"{region}_{name}" for region in REGIONS for name in _FIGURES), "lesions", "reasons")


def least_trusted_first(results: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(results, key=lambda result: (trust_score(result), result["case"]))


class CohortPageHandler:
    """``cohort.html`` and ``cohort.csv``: the studies of this run, done now or earlier, and those that failed."""

    def __init__(self, output: OutputFolder) -> None:
        self.output = output

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._check)
        engine.add_event_handler(StudyEvents.COHORT_DONE, self._write)

    def _check(self) -> None:
        refuse_to_replace(self.output.folder / "cohort.csv", ",".join(_COLUMNS))
        refuse_to_replace(self.output.folder / "cohort.html", PAGE_MARK)

    def _write(self, engine: Any) -> None:
        table, results = self.output.folder / "cohort.csv", least_trusted_first(engine.results)
        if results or table.exists():
            failed = [{"case": case, "status": "failed", "reasons": why} for case, why in engine.failures.items()]
            write_text(table, as_csv([*failed, *map(_row, results)], _COLUMNS))
            write_text(table.with_suffix(".html"), render("cohort.html", results=results, failures=engine.failures))


def _row(result: Mapping[str, Any]) -> dict[str, Any]:
    row = {"case": result["case"], "status": "review" if result["review"] else "ok"}
    for region, figures in result["regions"].items():
        low, high = figures["volume_interval_ml"] or (None, None)
        row |= {f"{region}_{name}": cell for name, cell in {**figures, "low_ml": low, "high_ml": high}.items()}
    return row | {"lesions": len(result["lesions"]), "reasons": "; ".join(result["review_reasons"])}
