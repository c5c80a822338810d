"""A cohort's scores as a table, a JSON summary and a page."""

import itertools
import json
import logging
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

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
    notices, cases = _list_notices(summary), _rank_cases(scores, folder, set(summary["failed_cases"]))
    page = render("scores.html", summary=summary, notices=notices, cases=cases)
    write_text(folder / "scores.csv", as_csv(scores.rows, COLUMNS + COLUMNS_OF_SCHEMES))
    write_text(folder / "summary.json", json.dumps(summary, indent=2, allow_nan=False) + "\n")
    write_text(folder / "scores.html", page)
    means = summary["means"].get("dice", {})
    dice = ", ".join(f"{region} {mean['value']:.3f}" for region, mean in means.items() if mean)
    logger.info("Dice over %d cases: %s", summary["cases"], dice or "none could be scored")
    if comparison := summary["comparison"]:
        logger.info("Minus the baseline, over %d cases, with 95%% intervals:", comparison["cases"])
        for region, each in comparison["differences"].get("dice", {}).items():
            if each:
                logger.info("  Dice %s %+.3f (%+.3f to %+.3f)", region, each["value"], each["low"], each["high"])
    for meaning, names in notices.items():
        logger.info("%s: %s", meaning, ", ".join(names))
    raise_all(summary["failures"])
    return summary


def _list_notices(summary: dict[str, Any]) -> dict[str, list[str]]:
    """The cases whose scores need a warning, under that warning."""
    baseline = summary["comparison"] or {}
    notices = {
        "No prediction, scored as a miss": summary["missing"],
        "Scored, but predicted from other image files than those beside the labels": summary["other_images"],
        "Scored, but edited since the model wrote it": summary["corrected"],
        "No labels": summary["unlabelled"],
        "No baseline, scored as a miss": baseline.get("missing"),
        "The baseline was predicted from other image files": baseline.get("other_images"),
    }
    return {meaning: cases for meaning, cases in notices.items() if cases}


def _rank_cases(scores: CohortScores, folder: Path, failed: set[str]) -> list[dict[str, Any]]:
    """Worst first: those that failed, then by mean Dice."""
    cases = []
    for name, grouped in itertools.groupby(scores.rows, lambda row: row["case"]):
        rows, file = list(grouped), scores.files.get(name)
        dice = [row["dice"] for row in rows if "dice" in row]
        mean = sum(dice) / len(dice) if dice else None
        cases.append(
            {"name": name, "rows": rows, "mean": mean, "failed": name in failed, "link": file and _link(file, folder)}
        )
    return sorted(cases, key=lambda case: (not case["failed"], case["mean"] is None, case["mean"] or 0))


def _link(file: Path, folder: Path) -> str:
    """Relative, so that it survives when both folders are moved or shared together."""
    try:
        return "./" + quote(os.fsencode(Path(os.path.relpath(file, folder)).as_posix()))
    except ValueError:  # On another drive.
        return file.absolute().as_uri()
