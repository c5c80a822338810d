"""From what a user points at to raw studies: DICOM in a folder or zip, a CSV list of those, or image files."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from custom_nets.clinical.dicom.choice import choose, parse_series_option
from custom_nets.clinical.dicom.series import Series, find_series
from custom_nets.clinical.dicom.volumes import Volume, read_volume
from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, user_path
from custom_nets.core.sequences import wanted_sequences
from custom_nets.studies.finding.case_list import Row, folder_name, read_rows
from custom_nets.studies.finding.discovery import NoStudies, find_studies, refuse_shared_names
from custom_nets.studies.finding.names import IMAGE_SUFFIX
from custom_nets.studies.study import Source, Study

logger = logging.getLogger("custom_nets.results")


@dataclass(frozen=True)
class RawStudy(Study):
    """
    Attributes:
        brain_mask: the user's own, in the space of T1c.
        contrast_unknown: the tags do not tell whether T1 and T1c are the right way round.
        review_reasons: about the choice of series.
    """

    brain_mask: Path | None = None
    contrast_unknown: bool = False
    review_reasons: tuple[str, ...] = ()

    def inputs(self) -> dict[str, dict[str, str]]:
        series = {name: each for name, each in self.images.items() if isinstance(each, Series)}
        files = {name: each for name, each in self.images.items() if name not in series}
        inputs = Study.inputs(replace(self, images=files))
        inputs |= {name: {"file": str(each), "sha256": each.digest()} for name, each in series.items()}
        if self.brain_mask:
            mask = f"the brain mask for {inputs[self.reference]['file']}"
            with self._mask_unnamed():
                inputs["brain_mask"] = {"file": mask, "sha256": self.digest(self.brain_mask)}
        if self.contrast_unknown:
            inputs["first of T1 and T1c"], inputs["second of T1 and T1c"] = inputs.pop("T1"), inputs.pop("T1c")
        return inputs

    def read_brain_mask(self) -> Volume:
        with self._mask_unnamed():
            return read_volume(Source(cast(Path, self.brain_mask)))

    @contextmanager
    def _mask_unnamed(self) -> Iterator[None]:
        """Its path may hold the patient's name."""
        try:
            yield
        except InputError as error:
            path = cast(Path, self.brain_mask)
            raise InputError(
                str(error).replace(str(path), "the brain mask").replace(path.name, "the brain mask")
            ) from None


def find_raw_studies(
    dataset_dir: PathLike | None,
    sequences: str | Iterable[str] | None = None,
    channel_order: str | Iterable[str] | None = None,
    files: Mapping[str, PathLike | None] | None = None,
    series: str | None = None,
    brain_mask: PathLike | None = None,
    case: str | None = None,
) -> list[RawStudy]:
    """As :func:`find_studies`, and DICOM too.

    Args:
        series: names some sequences' series, as in ``"T1c=7,FLAIR=3"``.
        case: the study's name. A DICOM study's is otherwise a digest: its folder's name may be the patient's.
    """
    wanted, root = wanted_sequences(sequences), None if dataset_dir is None else user_path(dataset_dir, "--dataset_dir")
    if root and root.suffix.lower() in (".csv", ".tsv", ".txt") and root.is_file():
        rows = read_rows(root)
        studies = [_listed(row, wanted) for row in rows if "dicom" in row.cells]
        refuse_shared_names(studies, root)
        masks = {row.case: row.file("brain_mask") for row in rows}
    else:
        found = find_series(root) if root and not any((files or {}).values()) else []
        studies, masks = [_from_series(found, wanted, series)] if found else [], {}
        if not found and root and root.is_file() and not IMAGE_SUFFIX.search(root.name):
            raise InputError("that file holds no MR series in DICOM; give a folder or a zip, and unpack other archives")
    if not studies:
        try:
            plain = find_studies(dataset_dir, sequences, channel_order, files)
        except NoStudies:
            raise InputError("found neither MR images in DICOM nor files named <case>_t1, _t1c, _t2, _flair") from None
        studies = [RawStudy(**vars(study), brain_mask=masks.get(study.case)) for study in plain]
        if series is not None:
            raise InputError("--series is for one DICOM study; name image files by --t1, --t1c, --t2 and --flair")
    elif masks and series is not None:
        raise InputError("--series is for one DICOM study; in a list, add a column of that name")
    if (brain_mask is not None or case is not None) and len(studies) > 1:
        raise InputError("--brain_mask and --case are for one study; for several, give a CSV list with such columns")
    if brain_mask is not None:
        studies = [replace(studies[0], brain_mask=user_path(brain_mask, "--brain_mask"))]
    if case is not None:
        studies = [replace(studies[0], case=folder_name(case, "--case"))]
    for study in studies:
        _announce(study)
    return studies


def _from_series(found: list[Series], wanted: tuple[str, ...], labels: str | None) -> RawStudy:
    choice = choose(found, wanted, parse_series_option(labels))
    first = next(iter(choice.series.values())).first
    examination = first.text("StudyInstanceUID") or first.text("SeriesInstanceUID")
    case = f"study-{hashlib.sha256(examination.encode()).hexdigest()[:10]}"
    return RawStudy(case, choice.series, contrast_unknown=choice.contrast_unknown, review_reasons=choice.review_reasons)


def _listed(row: Row, wanted: tuple[str, ...]) -> RawStudy:
    """A bad study does not stop the list's others."""
    try:
        if not (root := row.file("dicom")) or not (found := find_series(root)):
            raise InputError("its column dicom names no folder or zip with MR images")
        study = _from_series(found, wanted, row.cells.get("series"))
        return replace(study, case=row.case, brain_mask=row.file("brain_mask"))
    except InputError as error:
        return RawStudy(row.case, problem=str(error))


def _announce(study: RawStudy) -> None:
    for name, source in study.images.items():
        if isinstance(source, Series):
            pending = ", if the images agree" if study.contrast_unknown and name.startswith("T1") else ""
            logger.info("%s: %s is series %s%s", study.case, name, source.summary, pending)
