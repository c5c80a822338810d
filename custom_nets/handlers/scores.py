"""A cohort's scores as a table, a JSON summary and a page."""

import json
import logging
from pathlib import Path
from typing import Any

from custom_nets.core.errors import raise_all
from custom_nets.core.options import PathLike, output_folder
from custom_nets.core.tables import as_csv
from custom_nets.core.writing import refuse_to_replace, write_text
from custom_nets.evaluation.cohort_scores import CohortScores
from custom_nets.evaluation.summary import COLUMNS, COLUMNS_OF_SCHEMES
from custom_nets.handlers.pages import PAGE_MARK, render

logger = logging.getLogger("custom_nets.results")


def scores_folder(output_dir: PathLike | None) -> Path:
    """nnU-Net, for one, keeps a summary.json of its own among its predictions."""
    folder = output_folder(output_dir)
    for name, mark in (
        ("scores.csv", ",".join(COLUMNS[:4])),
        ("summary.json", '"prediction_dir"'),
        ("scores.html", PAGE_MARK),
    ):
        refuse_to_replace(folder / name, mark)
    return folder


def write_scores(folder: Path, scores: CohortScores, summary: dict[str, Any]) -> dict[str, Any]:
    """Writes scores.csv, summary.json and scores.html; then raises if any case could not be scored."""
    write_text(folder / "scores.csv", as_csv(scores.rows, COLUMNS + COLUMNS_OF_SCHEMES))
    write_text(folder / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")
    write_text(folder / "scores.html", render("scores.html", summary=summary, rows=scores.rows))
    dice = ", ".join(f"{region} {mean['value']:.3f}" for region, mean in summary["means"]["dice"].items() if mean)
    logger.info("Dice over %d cases: %s", summary["cases"], dice)
    for cases, meaning in ((scores.missing, "no prediction, scored as a miss"), (scores.unlabelled, "no labels")):
        if cases:
            logger.info("%s: %s", meaning, ", ".join(cases))
    raise_all(summary["failures"])
    return summary
