"""The handlers that write a study's labels and maps, each with the input's grid and header geometry."""

from collections.abc import Iterable, Iterator

import numpy as np
from ignite.engine import Engine

from custom_nets.core.labels import REGION_SUFFIXES
from custom_nets.core.writing import replacing
from custom_nets.handlers.output_folder import OutputFolder
from custom_nets.inference.engine import StudyEvents
from custom_nets.inference.entropy import as_percent
from custom_nets.inference.keys import StudyData
from custom_nets.studies.finding.corrections import prepared_name
from custom_nets.studies.reading.images import write_image
from custom_nets.studies.reading.scan import aligned_volumes


class StudyHandler:
    """Writes files for each segmented study, unless the output's setting named ``switch`` is false."""

    switch: str | None = None

    def __init__(self, output: OutputFolder) -> None:
        self.output = output

    def attach(self, engine: Engine) -> None:
        if self.switch is None or self.output.settings[self.switch]:
            engine.add_event_handler(StudyEvents.SEGMENTED, lambda engine: self.write(engine.state.output))

    def write(self, data: StudyData) -> None:
        raise NotImplementedError

    def write_per_region(self, data: StudyData, kind: str, maps: Iterable[np.ndarray]) -> None:
        """``<case>_<kind>_whole``, ``_core`` and ``_enhance`` from (3, x, y, z) in the scan's frame."""
        scan, case = data["scan"], data["scan"].study.case
        for region, volume in zip(data["samples"].regions, maps, strict=False):
            path = self.output.staging(case) / f"{case}_{kind}_{REGION_SUFFIXES[region]}.nii.gz"
            write_image(path, scan.frame.paste(volume), scan.frame.grid)


class LabelHandler(StudyHandler):
    """``<case>.nii.gz``. If that is a correction, the model's own labels are ``<case>_model.nii.gz``."""

    def write(self, data: StudyData) -> None:
        case, grid = data["scan"].study.case, data["scan"].frame.grid
        path = self.output.staging(case) / f"{case}.nii.gz"
        if "correction" in data:
            with replacing(path) as file:
                file.write(data["correction"].content)
            write_image(path.with_name(f"{case}_model.nii.gz"), data["model_labels"], grid)
        else:
            write_image(path, data["labels"], grid)


class PreparedHandler(StudyHandler):
    """``<case>_t1`` and the other sequences, zero outside ``<case>_brain_mask``, on the labels' grid."""

    switch = "prepared"

    def sequences(self, data: StudyData) -> Iterator[tuple[str, np.ndarray]]:
        """Each in its own intensities, in the scan's frame."""
        scan = data["scan"]
        for name, (voxels, foreground) in aligned_volumes(scan.study)[0].items():
            yield name, scan.frame.crop(np.where(foreground, voxels, 0))

    def write(self, data: StudyData) -> None:
        scan, case = data["scan"], data["scan"].study.case
        images = {name: (voxels * scan.brain).astype(np.float32) for name, voxels in self.sequences(data)}
        for name, voxels in (images | {"brain_mask": scan.brain.astype(np.uint8)}).items():
            write_image(
                self.output.staging(case) / prepared_name(case, name), scan.frame.paste(voxels), scan.frame.grid
            )


class UncertaintyHandler(StudyHandler):
    """Entropy maps as uint8 0-100: the first measure as ``<case>_unc_*``, and any other under its own name."""

    def write(self, data: StudyData) -> None:
        for index, (measure, maps) in enumerate(data["uncertainty"].items()):
            self.write_per_region(data, measure if index else "unc", map(as_percent, maps))


class ProbabilityHandler(StudyHandler):
    """``<case>_prob_*`` as float32, before post-processing."""

    switch = "probabilities"

    def write(self, data: StudyData) -> None:
        self.write_per_region(data, "prob", data["calibrated_probabilities"])


class UncertainRegionsHandler(StudyHandler):
    """``<case>_uncertain_*``, as in the AU-Net paper: 1 uncertain negative, 2 uncertain positive, 3 positive."""

    switch = "uncertain_regions"

    def __init__(self, output: OutputFolder, entropy_above: float) -> None:
        super().__init__(output)
        self.entropy_above = entropy_above

    def write(self, data: StudyData) -> None:
        uncertain = (next(iter(data["uncertainty"].values())) > self.entropy_above).view(np.uint8)
        self.write_per_region(data, "uncertain", np.where(data["regions"], 3 - uncertain, uncertain))
