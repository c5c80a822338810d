"""The studies and labels that MONAI Label passes as paths."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from custom_nets.core.labels import DEFAULT_SCHEME
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.finding.dataset_json import describe_folder
from custom_nets.studies.finding.discovery import restrict_sequences
from custom_nets.studies.finding.folders import stacked_study
from custom_nets.studies.study import Study


def served_study(path: Path) -> Study:
    """A 4D file from MONAI Label. Without a dataset.json its order is the one that the bundle's metadata declares."""
    return restrict_sequences(stacked_study(path, describe_folder(path.parent).channel_order or SEQUENCES), SEQUENCES)


def served_labelled_study(pair: Mapping[str, str]) -> Study:
    """From one of the ``{"image", "label"}`` pairs that MONAI Label trains on."""
    return replace(served_study(Path(pair["image"])), labels=(Path(pair["label"]),), stated_scheme=DEFAULT_SCHEME)
