"""The pipeline's ends as MONAI Label needs them. Its keys, ``image`` as a path and ``pred``, stop here."""

from pathlib import Path
from typing import Any

from monai.transforms import Transform

from custom_nets.studies.finding.served import served_study


class StudyFromRequestd(Transform):
    """Makes ``study`` from the path of a served image. Other callers give a study, and pass unchanged."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data if "study" in data else {**data, "study": served_study(Path(data["image"]))}


class SamplesFromRequestd(Transform):
    """MONAI Label leaves the inferer's answer in ``pred``."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return {**data, "samples": data["pred"]} if "pred" in data else data


class AnswerRequestd(Transform):
    """Gives MONAI Label's writer its one image, the labels, and their geometry."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "pred" not in data:
            return data
        return {**data, "pred": data["labels"], "pred_meta_dict": {"affine": data["scan"].frame.grid.affine}}
