"""An output folder's summaries, and its corrected results as labelled studies."""

import json
import logging
from pathlib import Path
from typing import Any

from custom_nets.core.errors import InputError
from custom_nets.studies.finding.names import is_saved_as
from custom_nets.studies.study import Source, Study

logger = logging.getLogger("custom_nets.results")


def read_summary(folder: Path) -> dict[str, Any] | None:
    """What ``<case>/<case>.json`` holds; ``None`` unless it is one of our results."""
    try:
        summary = json.loads((folder / f"{folder.name}.json").read_bytes())
        return summary if {"case", "regions", "inputs", "outputs", "weights", "settings"} <= summary.keys() else None
    except OSError, ValueError, AttributeError:
        return None


def read_summaries(output_dir: Path) -> dict[Path, dict[str, Any]]:
    """By each result's folder."""
    return {folder: summary for folder in sorted(output_dir.glob("*/")) if (summary := read_summary(folder))}


def prepared_name(case: str, sequence: str) -> str:
    return f"{case}_{sequence.lower()}.nii.gz"


def corrected_labels(folder: Path, summary: dict[str, Any]) -> Path | None:
    """The result's label file, if someone has saved it since the model wrote it."""
    path = folder / f"{folder.name}.nii.gz"
    edited = path.exists() and Study(folder.name).digest(path) != summary["outputs"].get(path.name)
    return path if edited or (summary.get("corrected") and path.exists()) else None


def refuse_stray_correction(folder: Path) -> None:
    """A viewer may save the edited labels in its own format, beside ours. They must not be overlooked."""
    own = f"{folder.name}.nii.gz"
    for path in sorted(folder.iterdir()):
        if is_saved_as(path, folder.name) and path.name != own:
            raise InputError(f"{path} looks like a correction; save it as the label map {own}, and move this file away")


def corrected_studies(summaries: dict[Path, dict[str, Any]]) -> list[Study]:
    """The other results are left out: a model learns nothing from its own labels, and would be calibrated to them."""
    studies = []
    for folder, summary in summaries.items():
        refuse_stray_correction(folder)
        if labels := corrected_labels(folder, summary):
            files = {name: folder / prepared_name(folder.name, name) for name in summary["sequences"]}
            remedy = f"{folder} lacks the images; run the same gliomaseg segment again with --prepared"
            study = Study(
                folder.name,
                {name: Source(path) for name, path in files.items()},
                (labels,),
                stated_scheme=summary["label_scheme"],
                patient=summary.get("patient", ""),
                grade=summary.get("grade"),
                problem=None if all(map(Path.exists, files.values())) else remedy,
            )
            studies.append(study)
    if studies:
        logger.info("using the %d corrected of %d results", len(studies), len(summaries))
    return studies
