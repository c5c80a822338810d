"""The handlers that write a study's labels and maps, each with the input's grid and header geometry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ignite.engine import Engine

from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.inferers.cohort import StudyEvents
from custom_nets.studies.images import write_image
from custom_nets.studies.labels import REGION_SUFFIXES
from custom_nets.transforms.summary import measurable_regions
from custom_nets.uncertainty.entropy import as_percent


class StudyHandler:
    """Writes files for each segmented study."""

    def __init__(self, output: OutputFolder) -> None:
        self.output = output

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(StudyEvents.SEGMENTED, lambda engine: self.write(engine.state.output))

    def write(self, data: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def write_per_region(self, data: Mapping[str, Any], kind: str, maps: np.ndarray) -> None:
        """``<case>_<kind>_whole``, ``_core`` and ``_enhance`` from (3, x, y, z) in the scan's frame."""
        scan, case = data["scan"], data["scan"].study.case
        for region, volume in zip(measurable_regions(scan), maps, strict=False):
            path = self.output.staging(case) / f"{case}_{kind}_{REGION_SUFFIXES[region]}.nii.gz"
            write_image(path, scan.frame.paste(volume), scan.frame.grid)


class LabelHandler(StudyHandler):
    """``<case>.nii.gz``."""

    def write(self, data: Mapping[str, Any]) -> None:
        case = data["scan"].study.case
        write_image(self.output.staging(case) / f"{case}.nii.gz", data["pred"], data["scan"].frame.grid)


class UncertaintyHandler(StudyHandler):
    """Entropy maps as uint8 0-100: the first measure as ``<case>_unc_*``, and any other under its own name."""

    def write(self, data: Mapping[str, Any]) -> None:
        for index, (measure, maps) in enumerate(data["uncertainty"].items()):
            self.write_per_region(data, measure if index else "unc", as_percent(maps))


class ProbabilityHandler(StudyHandler):
    """``<case>_prob_*`` as float32, before post-processing."""

    def write(self, data: Mapping[str, Any]) -> None:
        self.write_per_region(data, "prob", data["probabilities"])


class UncertainRegionsHandler(StudyHandler):
    """``<case>_uncertain_*``, as in the AU-Net paper: 1 uncertain negative, 2 uncertain positive, 3 positive."""

    def __init__(self, output: OutputFolder, entropy_above: float) -> None:
        super().__init__(output)
        self.entropy_above = entropy_above

    def write(self, data: Mapping[str, Any]) -> None:
        uncertain = (next(iter(data["uncertainty"].values())) > self.entropy_above).view(np.uint8)
        self.write_per_region(data, "uncertain", np.where(data["regions"], 3 - uncertain, uncertain))
