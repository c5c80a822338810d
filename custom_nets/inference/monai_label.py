"""The pipeline's ends as MONAI Label needs them. Its keys, ``image`` as a path and ``pred``, stop here."""

from pathlib import Path
from typing import Any

from monai.transforms import Transform

from custom_nets.core.labels import REGION_SUFFIXES
from custom_nets.core.options import choice
from custom_nets.inference.entropy import as_percent
from custom_nets.studies.finding.served import served_study

_MAPS = {f"uncertainty_{suffix}": index for index, suffix in enumerate(REGION_SUFFIXES.values())}


class StudyFromRequestd(Transform):
    """Makes ``study`` from the path of a 4D file. Other callers give a study, and pass unchanged."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data if "study" in data else {**data, "study": served_study(Path(data["image"]))}


class SamplesFromRequestd(Transform):
    """MONAI Label leaves the inferer's answer in ``pred``."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "samples": data["pred"]} if "pred" in data else data


class AnswerRequestd(Transform):
    """Gives MONAI Label's writer its geometry and its one image: the labels, or the map to ``show`` in their place."""

    def __init__(self, show: str | list[str]) -> None:
        self.region = choice({"labels": None, **_MAPS}, show, "show")

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "pred" not in data:
            return data
        frame, answer = data["scan"].frame, data["labels"]
        if self.region is not None:
            answer = frame.paste(as_percent(next(iter(data["uncertainty"].values()))[self.region]))
        return {**data, "pred": answer, "image_meta_dict": {"original_affine": frame.grid.affine}}
