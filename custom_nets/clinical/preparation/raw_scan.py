"""A raw study in memory. Each sequence keeps its own voxels, so that it is resampled only once for each use."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from nibabel.affines import from_matvec

from custom_nets.clinical.dicom.choice import contrast_error
from custom_nets.clinical.dicom.volumes import Volume, read_volume, rescaled_grid
from custom_nets.clinical.study import RawStudy
from custom_nets.core.morphology import bounding_box
from custom_nets.studies.checks.plausibility import Finding, review_reasons_from
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.images import Grid
from custom_nets.studies.reading.scan import EXTENT_LIMITS_MM, z_score

_MARGIN_MM = 8


@dataclass(eq=False)
class RawScan:
    """All is in the space of the study's reference sequence, T1c as a rule.

    Attributes:
        volumes: each sequence as it was read.
        motions: for each, the rigid motion (4, 4) that co-registers it.
        brain: 1 in the brain and 0 outside it; ``brain_source`` says how it was found.
        restored_ml: of a lesion at the surface that the extraction had cut off.
    """

    study: RawStudy
    volumes: dict[str, Volume]
    motions: dict[str, np.ndarray]
    brain: Volume = field(init=False)
    brain_source: str = ""
    review_reasons: list[str] = field(default_factory=list)
    restored_ml: float = 0

    @classmethod
    def read(cls, study: RawStudy) -> RawScan:
        if study.problem:
            raise study.error(study.problem)
        if study.contrast_unknown and study.brain_mask:
            # The mask is in the space of T1c, and is needed before the images could tell which that is.
            raise contrast_error(study.images)
        volumes = {name: read_volume(source) for name, source in study.images.items()}
        grid, most = volumes[study.reference].grid, EXTENT_LIMITS_MM[1] + 100
        if (extent := (grid.spacing * grid.shape).max()) > most:
            raise study.error(f"{study.reference} spans {extent:.0f} mm, over {most}; check its header's spacing")
        review_reasons = [
            f"{name}: {reason}" for name, volume in volumes.items() if (reason := volume.grid.header_problem())
        ]
        return cls(
            study,
            volumes,
            {name: np.eye(4) for name in volumes},
            review_reasons=[*study.review_reasons, *review_reasons],
        )

    @property
    def reference(self) -> Volume:
        return self.volumes[self.study.reference]

    @cached_property
    def whole_grid(self) -> Grid:
        """Voxels of about 1 mm along the reference's axes, in RAS order, over its field of view and a margin."""
        frame = Frame.whole(self.reference.grid)
        shape = frame.crop(self.reference.voxels).shape
        grid = rescaled_grid(frame.affine, shape, np.maximum(np.rint(frame.spacing * shape), 1))
        corner = from_matvec(np.eye(3), [-_MARGIN_MM] * 3)
        return Grid.from_affine(tuple(size + 2 * _MARGIN_MM for size in grid.shape), grid.affine @ corner)

    def registered(self, name: str) -> Volume:
        return self.volumes[name].moved(self.motions[name])

    def around_brain(self, margin_mm: int = 0) -> tuple[np.ndarray, Frame]:
        """The brain mask in its box on ``whole_grid``, and that box. It has under half of the grid's voxels."""
        brain = self.brain.voxels > 0
        box = Frame(self.whole_grid, bounding_box(brain, margin_mm))
        return box.crop(brain), box

    def whole(self, name: str, grid: Grid | None = None) -> np.ndarray:
        """A sequence on ``whole_grid`` or another, at its darkest beyond its own field of view."""
        volume, grid = self.registered(name), grid or self.whole_grid
        return np.where(volume.covers(grid), volume.on(grid), volume.voxels.min())

    def z_scores(self, grid: Grid, brain: np.ndarray) -> dict[str, np.ndarray]:
        """Where a sequence does not reach it is zero, which the networks know as a missing sequence."""
        images = {}
        for name, source in self.study.images.items():
            volume = self.registered(name)
            seen = brain & volume.shows(grid)
            images[name] = z_score(volume.on(grid), seen, seen, source)
        return images

    def judge(self, findings: Iterable[Finding], skip: bool) -> None:
        self.review_reasons += review_reasons_from(list(findings), self.study, skip)
