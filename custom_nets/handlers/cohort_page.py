"""The cohort's page and table, least trustworthy study first."""

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from custom_nets.core.options import PathLike
from custom_nets.core.tables import as_cell, as_csv
from custom_nets.core.writing import refuse_to_replace, replacing, write_text
from custom_nets.handlers.cohort_table import COLUMNS, cohort_rows, loses_edits, read_table, with_added_columns
from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.handlers.pages import PAGE_MARK, render
from custom_nets.inference.engine import StudyEvents
from custom_nets.studies.finding.corrections import read_summaries
from custom_nets.studies.study import Study
from custom_nets.trust.verdict import trust_score

logger = logging.getLogger(__name__)


def least_trusted_first(results: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(results, key=lambda result: (trust_score(result), result["case"]))


class CohortPageHandler:
    """``cohort.html`` and ``cohort.csv``: every study in the output folder, and those that failed.

    A failure is listed until its study succeeds, its ``source`` is run without it, or someone deletes its row.
    """

    def __init__(self, output: OutputFolder, studies: Sequence[Study] | None, source: PathLike | None) -> None:
        self.output, self.studies = output, studies or []
        # A digest, because the path may name a patient.
        self.source = hashlib.sha256(os.fsencode(os.path.abspath(str(source)))).hexdigest()[:16]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._check)
        engine.add_event_handler(StudyEvents.COHORT_DONE, self._update)

    @property
    def _table(self) -> Path:
        return self.output.folder / "cohort.csv"

    @property
    def _record(self) -> Path:
        return self.output.records / "table"

    def _check(self) -> None:
        if not self._record.exists():
            refuse_to_replace(self._table, "WT_volume_ml")
        refuse_to_replace(self._table.with_suffix(".html"), PAGE_MARK)

    def _update(self, engine: Any) -> None:
        if engine.results or self._table.exists():
            with self.output.lock(".table"):
                self._write(engine.failures)

    def _write(self, new_failures: Mapping[str, str]) -> None:
        record = json.loads(self._record.read_bytes()) if self._record.exists() else {"rows": [], "failures": {}}
        content = self._table.read_bytes() if self._table.exists() else b""
        table = read_table(content)
        listed = {dict(pairs)["case"] for pairs in table or []}
        cases = {study.case: study for study in self.studies}
        failures = {
            case: failure
            for case, failure in record["failures"].items()
            if case not in cases and failure["source"] != self.source and as_cell(case) in listed
        }
        for case, reason in new_failures.items():
            failures[case] = {"reason": reason, "source": self.source, **cases[case].particulars()}
        summaries = read_summaries(self.output.folder)
        results = least_trusted_first(_with_defaults(summary) for summary in summaries.values())
        ours = cohort_rows(results, failures)
        rows = with_added_columns(ours, table or [])
        if content and (table is None or loses_edits(table, record["rows"], rows)):
            self._keep_copy(content)
        write_text(self._table, as_csv(rows, list(dict.fromkeys(itertools.chain(COLUMNS, *rows)))))
        write_text(self._record, json.dumps({"rows": ours, "failures": failures}))
        reasons = {case: failure["reason"] for case, failure in failures.items()}
        write_text(self._table.with_suffix(".html"), render("cohort.html", results=results, failures=reasons))

    def _keep_copy(self, content: bytes) -> None:
        names = (self._table.with_stem(f"cohort-edited-{number}") for number in itertools.count(1))
        with replacing(copy := next(path for path in names if not path.exists())) as file:
            file.write(content)
        logger.warning("cohort.csv had edits that the new table cannot hold; the edited table is kept as %s", copy)


def _with_defaults(summary: dict[str, Any]) -> dict[str, Any]:
    """A result of the first release has no status."""
    if "status" in summary:
        return summary
    status = "review" if summary["review"] else "ok" if summary["calibrated"] else "unassessed"
    regions = {name: {"review": None} | figures for name, figures in summary["regions"].items()}
    return summary | {"status": status, "review": status != "ok", "regions": regions, "corrected": False}
