"""The studies and labels that MONAI Label passes as paths."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.core.errors import InputError, first_line
from custom_nets.core.labels import DEFAULT_SCHEME, SCHEMES
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.dataset_json import describe_folder
from custom_nets.studies.finding.discovery import restrict_sequences
from custom_nets.studies.finding.folders import stacked_study
from custom_nets.studies.finding.names import patient_of, stem
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import Grid, count_volumes, read_image, read_text_fields, write_image
from custom_nets.studies.reading.label_files import read_labels, values_in
from custom_nets.studies.study import Source, Study

SCHEME = SCHEMES[DEFAULT_SCHEME]
TISSUES = {"necrotic core": SCHEME.core[0], "oedema": SCHEME.oedema[0], "enhancing tumour": SCHEME.enhancing[0]}
# MONAI Label's record of a folder of studies.
DATASTORE_INDEX = "datastore_v2.json"
# As a viewer sends it with a label: the "name" and "idx" of each segment.
LabelInfo = Sequence[Mapping[str, Any]]


def sequence_files(image: Path) -> dict[str, Path]:
    """Where the sequences behind a 3D image are. MONAI Label lists no subfolders, so they are no studies to it."""
    return {name: image.parent / "sequences" / stem(image) / f"{name}.nii.gz" for name in SEQUENCES}


def served_study(image: Path) -> Study:
    """A 3D image stands for its sequence files. A 4D one is in the metadata's order, or in that of a dataset.json."""
    if count_volumes(image) != 1:
        order = describe_folder(image.parent).channel_order or SEQUENCES
        return restrict_sequences(stacked_study(image, order), SEQUENCES)
    case, files = stem(image), sequence_files(image)
    if not any(file.exists() for file in files.values()):
        return Study(case, problem="this is one sequence of four; stage the study by gliomaseg label, then fetch it")
    return Study(case, {name: Source(file) for name, file in files.items()}, patient=patient_of(case))


def served_labelled_study(pair: Mapping[str, str]) -> Study:
    """From one of the ``{"image", "label"}`` pairs that MONAI Label trains on."""
    image, label = Path(pair["image"]), Path(pair["label"])
    study, renumbered = served_study(image), image.parent / "renumbered" / f"{stem(image)}.nii.gz"
    try:
        # The stock app stores a label as the viewer numbered it.
        if named := _read_named_segments(label, stored_label_info(image, label), image):
            write_image(label := renumbered, *named)
    except InputError as error:
        return replace(study, problem=str(error))
    return replace(study, labels=(label,), stated_scheme=SCHEME.name)


def stored_label_info(image: Path, label: Path) -> LabelInfo:
    """What was submitted together with this label file, if anything."""
    if not (index := image.with_name(DATASTORE_INDEX)).exists():
        return []
    try:
        info = json.loads(index.read_bytes())["objects"].get(stem(image), {}).get("labels", {}).get("final", {})
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"cannot read the segments' names in {index} ({first_line(error)}); try again") from error
    return info["info"].get("label_info") or [] if info and info["info"].get("name") == label.name else []


def read_submission(label: Path, label_info: LabelInfo, image: Path) -> tuple[np.ndarray, Grid]:
    """The label of a served ``image`` with the values of ``TISSUES``: by its segments' names, if it has any."""
    labels, grid = _read_named_segments(label, label_info, image) or read_labels(label)
    if strange := values_in(labels) - SCHEME.values:
        numbering = ", ".join(f"{value} {name}" for name, value in TISSUES.items())
        raise InputError(f"{label} has labels {sorted(strange)}; renumber them as {numbering}")
    return labels, grid


def _read_named_segments(label: Path, label_info: LabelInfo, image: Path) -> tuple[np.ndarray, Grid] | None:
    layers, own_grid = read_image(label)
    segments = _segments_in_header(label, layers) or (label_info and _listed_segments(label, label_info))
    if not segments:
        return None
    labels = np.zeros(own_grid.shape, np.uint8)
    for name, mask in ((name, mask) for name, mask in segments if mask.any()):
        if (value := TISSUES.get(name.strip().lower())) is None:
            raise InputError(f"the segment {name!r} is no tissue; remove it, or name it one of: {', '.join(TISSUES)}")
        if shared := np.count_nonzero(mask & (labels > 0) & (labels != value)):
            raise InputError(f"{name} shares {shared:,} voxels with another tissue; leave each voxel in one segment")
        labels[mask] = value
    grid = read_image(image)[1]
    to_image, placed = np.linalg.inv(grid.affine) @ own_grid.affine, regrid(labels, own_grid, grid, order=0)
    off_by_voxels = (abs(to_image - to_image.round()) @ [*own_grid.shape, 1]).max()
    if off_by_voxels > 0.25 or np.count_nonzero(placed) != np.count_nonzero(labels):
        raise InputError(f"the segments do not lie on the voxels of {image}; draw them on that image")
    return placed, grid


def _segments_in_header(label: Path, layers: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Slicer's .seg.nrrd names its own segments, and holds those that overlap in separate layers."""
    fields = read_text_fields(label)
    keys = [key.removesuffix("_LabelValue") for key in fields if key.endswith("_LabelValue")]
    return [
        (fields[f"{key}_Name"], layers[int(fields[f"{key}_Layer"])] == int(fields[f"{key}_LabelValue"])) for key in keys
    ]


def _listed_segments(label: Path, label_info: LabelInfo) -> list[tuple[str, np.ndarray]]:
    """Slicer numbers the segments as it lists them, but its ``idx`` also counts those that it leaves out.

    Other clients mean ``idx``. So both readings are tried, and those that fit the file must agree.
    """
    labels = read_labels(label)[0]
    values = values_in(labels) - {0}
    try:
        by_place = {place: str(segment["name"]) for place, segment in enumerate(label_info, 1)}
        by_idx = {int(segment.get("idx", place)): by_place[place] for place, segment in enumerate(label_info, 1)}
    except (LookupError, TypeError, ValueError) as error:
        raise InputError("label_info is not a list of segments; give each one's name and idx") from error
    readings = {tuple(names[value] for value in values) for names in (by_place, by_idx) if values <= names.keys()}
    if len(readings) != 1:
        raise InputError(f"the segments' names do not settle labels {sorted(values)}; keep only the three tissues")
    return [(name, labels == value) for name, value in zip(readings.pop(), values, strict=True)]
