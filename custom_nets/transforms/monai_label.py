"""The two ends of the pipeline as MONAI Label needs them. Other callers pass through unchanged."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from monai.transforms import Transform

from custom_nets.options import choice, selected
from custom_nets.studies.discovery import served_study
from custom_nets.studies.labels import REGION_SUFFIXES
from custom_nets.uncertainty.entropy import as_percent

_MAPS = {f"uncertainty_{suffix}": index for index, suffix in enumerate(REGION_SUFFIXES.values())}


class StudyFromRequestd(Transform):
    """Makes ``study`` from the path of a 4D file in ``image``."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return dict(data) if "study" in data else {**data, "study": served_study(Path(data["image"]))}


class AnswerRequestd(Transform):
    """Tells MONAI Label's writer the geometry. A request returns one image, so a map to ``show`` replaces ``pred``."""

    def __init__(self, show: str | list[str]) -> None:
        self.region = choice({"labels": None, **_MAPS}, selected(show), "show")

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        frame, answer = data["scan"].frame, data["pred"]
        if self.region is not None:
            answer = frame.paste(as_percent(next(iter(data["uncertainty"].values()))[self.region]))
        return {**data, "pred": answer, "image_meta_dict": {"original_affine": frame.grid.affine}}
