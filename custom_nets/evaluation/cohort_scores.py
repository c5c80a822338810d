"""Reading and scoring each case of a folder of predictions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import REGION_SUFFIXES, REGIONS, SCHEMES, LabelScheme, scheme_named
from custom_nets.core.options import PathLike, user_path
from custom_nets.evaluation.case_scores import LabelledPair, score_case
from custom_nets.evaluation.measures.surface import MISS_MM, NSD_TOLERANCES_MM
from custom_nets.evaluation.pairing import files_by_case
from custom_nets.studies.finding.corrections import corrected_labels
from custom_nets.studies.reading.frame import regrid, reorder
from custom_nets.studies.reading.images import Grid, read_image
from custom_nets.studies.reading.label_files import read_labels, schemes_of
from custom_nets.studies.reading.scan import foreground_of
from custom_nets.studies.study import Study

_MISS = {
    **dict.fromkeys(("dice", "sensitivity", "lesion_dice", *NSD_TOLERANCES_MM), 0.0),
    **dict.fromkeys(("hd95_surface_mm", "lesion_hd95"), MISS_MM),
}


@dataclass
class CohortScores:
    """
    Attributes:
        rows: one for each case and region; ``failures`` says why a case has none.
        files: by case, its report if the prediction has one, or else the prediction.
        other_images: the cases whose prediction states other input files than those beside the expert labels.
        corrected: those whose prediction is a result of ours that someone has edited.
    """

    folder: Path
    rows: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)
    other_images: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def score_cohort(
    references: Sequence[Study],
    prediction_dir: PathLike | None,
    flags: Sequence[str],
    label_scheme: str | None = None,
    prediction_scheme: str | None = None,
    brain_mask_dir: PathLike | None = None,
) -> CohortScores:
    """A missing prediction scores as a miss. A case that cannot be read is a failure, and the others go on.

    Args:
        flags: the options that gave ``prediction_dir`` and ``prediction_scheme``, for messages.
    """
    flag, scheme_flag = flags
    scores = CohortScores(user_path(prediction_dir, flag), unlabelled=[s.case for s in references if not s.labels])
    labelled = [study for study in references if study.labels]
    cases = [study.case for study in labelled]
    files = files_by_case(prediction_dir, flag, cases)
    masks = {} if brain_mask_dir is None else files_by_case(brain_mask_dir, "--brain_mask_dir", cases)
    truth_schemes = _settle_editions(labelled, label_scheme, "--label_scheme")
    predictions = {
        study.case: _as_prediction(study, files[study.case], truth_schemes[study.case])
        for study in labelled
        if files[study.case]
    }
    prediction_schemes = _settle_editions(list(predictions.values()), prediction_scheme, scheme_flag)

    for study in tqdm(labelled, "Scoring", unit="case", leave=False, disable=None):
        if (prediction := predictions.get(study.case)) is None:
            scores.missing.append(study.case)
            known = getattr(truth_schemes[study.case], "regions", REGIONS)
            scores.rows += [{"case": study.case, "region": r, **(_MISS if r in known else {})} for r in REGIONS]
            continue
        try:
            schemes = truth_schemes[study.case], prediction_schemes[study.case]
            file = prediction.label_file
            summary, report = _our_summary(study.case, file), file.with_name(f"{study.case}.html")
            scores.other_images += [study.case] * _is_from_other_images(study, summary)
            scores.corrected += [study.case] * bool(summary and corrected_labels(file.parent, summary))
            scores.rows += _rows(study, file, summary, *schemes, masks.get(study.case, ()))
            scores.files[study.case] = report if report.exists() else file
        except InputError as error:
            scores.failures.append(str(study.error(error)))
    if len(scores.missing) + len(scores.failures) == len(labelled):
        raise_all(scores.failures)
    return scores


def _settle_editions(studies: Sequence[Study], named: str | None, flag: str) -> dict[str, LabelScheme | InputError]:
    """BraTS 2023 only renumbered 4 as 3. So beside files that need that name, those of earlier years are read too."""
    schemes = schemes_of(studies, named, flag)
    if named and scheme_named(named) == SCHEMES["brats2023"]:
        retried = schemes_of([study for study in studies if isinstance(schemes[study.case], InputError)], None)
        schemes |= {case: scheme for case, scheme in retried.items() if scheme == SCHEMES["brats2021"]}
    return schemes


def _our_summary(case: str, prediction: Path) -> dict[str, Any]:
    try:
        summary = json.loads(prediction.with_name(f"{case}.json").read_bytes())
        return summary if summary["outputs"][prediction.name] else {}
    except OSError, ValueError, LookupError, TypeError:
        return {}


def _is_from_other_images(study: Study, summary: dict[str, Any]) -> bool:
    """Cases are paired by name alone, and two cohorts may share names."""
    inputs = summary.get("inputs", {})
    shared = {name: source for name, source in study.images.items() if name in inputs}
    contents = replace(study, images=shared, problem=None).contents()
    return any(inputs[name]["sha256"] != content for name, content in contents.items())


def _as_prediction(study: Study, files: tuple[Path, ...], truth_scheme: LabelScheme | InputError) -> Study:
    """Ours state their scheme. Another tool's are expected, as in the challenge, to follow the truth's."""
    expected = truth_scheme.name if isinstance(truth_scheme, LabelScheme) else None
    stated = _our_summary(study.case, files[0]).get("label_scheme")
    return replace(study, labels=files, scheme=expected, stated_scheme=stated)


def _rows(
    study: Study,
    file: Path,
    summary: dict[str, Any],
    truth_scheme: LabelScheme | InputError,
    prediction_scheme: LabelScheme | InputError,
    masks: tuple[Path, ...],
) -> list[dict[str, Any]]:
    if isinstance(truth_scheme, InputError):
        raise truth_scheme
    if isinstance(prediction_scheme, InputError):
        raise prediction_scheme
    if file.samefile(study.label_file):
        raise InputError(f"{file} is both the truth and the prediction; give two different folders")
    truth, grid = read_labels(study.label_file)
    paths = {region: file.with_name(f"{study.case}_unc_{suffix}.nii.gz") for region, suffix in REGION_SUFFIXES.items()}
    maps = {region: _uncertainty(path, grid) for region, path in paths.items() if path.exists()}
    prediction, brain = _on_truth_grid(*read_labels(file), file, grid), _brain(study, masks, grid) if maps else None
    pair = LabelledPair(prediction, prediction_scheme, truth, truth_scheme, tuple(grid.spacing.tolist()), maps, brain)
    stated = summary.get("regions", {})
    about_case = {
        "marked": int(summary["review"]) if "review" in summary else None,
        "label_scheme": truth_scheme.name,
        "prediction_scheme": prediction_scheme.name,
    }
    rows = []
    for region, row in score_case(pair).items():
        claims = stated.get(region, {"volume_ml": row["volume_ml"]})
        # A region that the labels or the prediction do not tell gets no score, not a score of 0 or 1.
        known = (
            region in truth_scheme.regions and region in prediction_scheme.regions and claims["volume_ml"] is not None
        )
        scores = {**row, **_claims(claims, row["true_volume_ml"])} if known else {}
        rows.append({"case": study.case, "region": region, **scores, **about_case})
    return rows


def _claims(stated: dict[str, Any], true_volume_ml: float) -> dict[str, Any]:
    interval = stated.get("volume_interval_ml")
    covers = interval and int(interval[0] <= true_volume_ml <= interval[1])
    return {"vvc": stated.get("vvc"), "estimated_dice": stated.get("estimated_dice"), "interval_covers": covers}


def _on_truth_grid(voxels: np.ndarray, own: Grid, path: Path, grid: Grid) -> np.ndarray:
    """Never resampled: a tool that lost the header would then get a wrong score instead of an error."""
    if (moved := reorder(voxels, own, grid)) is None:
        raise InputError(f"{path} is not on the grid of the expert labels; resample it, or copy their header")
    return moved


def _uncertainty(path: Path, grid: Grid) -> np.ndarray:
    volumes, own = read_image(path)
    if not 0 <= volumes.min() <= volumes.max() <= 100:
        raise InputError(f"{path} has values from {volumes.min()} to {volumes.max()}; scale it from 0 to 100")
    return _on_truth_grid(volumes[0], own, path, grid)


def _brain(study: Study, masks: tuple[Path, ...], grid: Grid) -> np.ndarray | None:
    if masks:
        volumes, own = read_image(masks[0])
        return _on_truth_grid(volumes[0] > 0, own, masks[0], grid)
    for source in study.images.values():
        volumes, own = read_image(source.path)
        return regrid(foreground_of(volumes[source.volume or 0], source), own, grid, order=0)
    return None
