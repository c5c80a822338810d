"""From a raw ``study`` through a ``raw_scan`` to the pipeline's ``scan`` and ``image``."""

import logging
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from monai.transforms import Transform
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_nets.clinical.dicom.volumes import Volume, mask_on, rescaled_grid
from custom_nets.clinical.preparation.brain import (
    LESION_REACH_MM,
    PLAUSIBLE_ML,
    agreement_findings,
    extract_brain,
    lesion_beyond,
    shape_findings,
    without_dim_rim,
    without_fine_gaps,
)
from custom_nets.clinical.preparation.contrast import contrast_reasons
from custom_nets.clinical.preparation.edge_match import edge_matches
from custom_nets.clinical.preparation.raw_scan import RawScan
from custom_nets.clinical.preparation.registration import Target
from custom_nets.clinical.preparation.t1_series import settle_contrast
from custom_nets.clinical.study import RawStudy, summary_of
from custom_nets.core.errors import InputError
from custom_nets.core.morphology import bounding_box
from custom_nets.core.options import switch
from custom_nets.core.overlap import dice
from custom_nets.core.sequences import SEQUENCES
from custom_nets.inference.keys import StudyData
from custom_nets.inference.model_grid import model_size
from custom_nets.studies.checks.plausibility import Finding
from custom_nets.studies.reading.frame import Frame
from custom_nets.studies.reading.scan import Scan, foreground_of

logger = logging.getLogger("custom_nets.results")

# bundle/docs/raw-studies.md has how real and wrong pairs fare against these limits.
POOR_MATCH, WRONG_MATCH = 1.3, 1.18
POOR_COVERAGE, WRONG_COVERAGE = 0.95, 0.6
MOST_ROTATION_DEGREES = 45
MUCH_RESTORED_ML = 2.0
_STRIPPED_DICE = 0.8
_ON_THE_HEAD = 0.8
_EXTRACTED, _STRIPPED = "extracted", "already skull-stripped"


class ReadRawScand(Transform):
    """Reads ``study`` as ``raw_scan``."""

    def __call__(self, data: StudyData) -> StudyData:
        return {**data, "raw_scan": RawScan.read(cast(RawStudy, data["study"]))}


class PreparationStepd(Transform):
    """Works on ``raw_scan`` in place. A sure finding ends the study, unless the user has chosen to ``skip`` checks."""

    def __init__(self, skip: bool = False) -> None:
        self.skip = switch(skip, "--skip_checks")

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        raise NotImplementedError

    def __call__(self, data: StudyData) -> StudyData:
        data["raw_scan"].judge(self.findings(data["raw_scan"]), self.skip)
        return data


class FindBraind(PreparationStepd):
    """The user's mask, or the brain as extracted from the reference, or all of a reference that has no skull."""

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        name, grid, reference = raw.study.reference, raw.whole_grid, raw.reference
        image, field_of_view = raw.whole(name), reference.covers(grid)
        if raw.study.brain_mask:
            mask = raw.study.read_brain_mask()
            brain, raw.brain_source = mask_on(grid, mask.voxels > mask.voxels.max() / 1000, mask.grid), "given"
            if np.count_nonzero(brain & (image > image.mean())) < _ON_THE_HEAD * np.count_nonzero(
                brain & field_of_view
            ):
                yield Finding(f"the brain mask does not lie on the head in {name}", "give one in its space", sure=True)
        else:
            brain, raw.brain_source = extract_brain(image), _EXTRACTED
            foreground = mask_on(grid, foreground_of(reference.voxels, raw.study.images[name]), reference.grid)
            if dice(brain, foreground) > _STRIPPED_DICE:
                brain, raw.brain_source = without_dim_rim(foreground, image), _STRIPPED
            elif name not in ("T1", "T1c"):
                yield Finding("the brain can be extracted only from T1 or T1c", "give a --brain_mask", sure=True)
            else:
                field_of_view &= without_fine_gaps(reference.shows(grid))
        if not (brain := brain & field_of_view).any():
            raise InputError(f"no brain was found in {name}; check that it shows a head, and any --brain_mask")
        raw.brain = Volume(brain.astype(np.float32), grid)
        yield from shape_findings(brain, field_of_view)


class RegisterSequencesd(PreparationStepd):
    """Moves each sequence rigidly onto the reference."""

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        reference, brain = raw.study.reference, raw.brain.voxels > 0
        target = Target(Volume(raw.reference.on(raw.whole_grid), raw.whole_grid), brain)
        raw.motions |= {name: target.register(volume) for name, volume in raw.volumes.items() if name != reference}
        for name, match in edge_matches({n: raw.registered(n) for n in raw.volumes}, reference, raw.brain).items():
            remedy = f"check that both show the same head, or leave {name} out by --sequences"
            if match < WRONG_MATCH or _degrees(raw.motions[name]) > MOST_ROTATION_DEGREES:
                yield Finding(f"{name} could not be registered to {reference}", remedy, sure=True)
            elif match < POOR_MATCH:
                yield Finding(f"the registration of {name} to {reference} is uncertain", remedy)


class ConfirmBraind(PreparationStepd):
    """Adds the brain that other sequences show, so that nothing is lost because the reference lacks it.

    A head's brain is extracted from T1 too: a tumour that fools one extraction seldom fools both.
    """

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        if raw.brain_source == _STRIPPED:
            grid, brain = raw.whole_grid, raw.brain.voxels > 0
            padding = raw.reference.covers(grid) & ~raw.reference.shows(grid)
            for name in raw.volumes.keys() - {raw.study.reference}:
                shown = raw.registered(name).shows(grid)
                if 0 < np.count_nonzero(shown) / 1000 < PLAUSIBLE_ML[1]:
                    brain |= without_dim_rim(shown, raw.whole(name)) & padding
            raw.brain = Volume(brain.astype(np.float32), grid)
        if raw.brain_source == _EXTRACTED and {"T1", "T1c"} <= set(raw.volumes):
            seen = raw.registered("T1").shows(raw.whole_grid) & raw.reference.covers(raw.whole_grid)
            first, second = raw.brain.voxels > 0, extract_brain(raw.whole("T1")) & seen
            raw.brain = Volume((first | second).astype(np.float32), raw.whole_grid)
            yield from agreement_findings(first & seen, second)


class RestoreLesiond(PreparationStepd):
    """Adds to an extracted brain what it cuts off a lesion that is bright in FLAIR or in T1c."""

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        if raw.brain_source != _EXTRACTED:
            return
        brain, box = raw.around_brain(LESION_REACH_MM)
        grid, restored = box.own_grid, np.zeros_like(brain)
        for name in {"FLAIR", "T1c"} & raw.volumes.keys():
            restored |= lesion_beyond(brain, raw.whole(name, grid))
        restored &= raw.reference.covers(grid)
        raw.brain.voxels[box.box] = ndimage.binary_fill_holes(brain | restored)
        raw.restored_ml = int(np.count_nonzero(restored)) / 1000
        if raw.restored_ml > MUCH_RESTORED_ML:
            text = f"the brain mask was extended by {raw.restored_ml:.0f} mL around a lesion at the surface"
            yield Finding(f"{text}, so check its edge there", "")


class CheckCoveraged(PreparationStepd):
    """Whether each sequence shows the whole brain, but for the outer 3 mm, on which brain masks differ."""

    def findings(self, raw: RawScan) -> Iterator[Finding]:
        brain, box = raw.around_brain(margin_mm=1)
        grid, inner = box.own_grid, ndimage.minimum_filter(brain, 7)
        for name in raw.volumes:
            share = raw.registered(name).shows(grid)[inner if inner.any() else brain].mean()
            if share < POOR_COVERAGE:
                remedy = f"give a series that covers it all, or leave {name} out by --sequences"
                yield Finding(f"{name} covers only {share:.0%} of the brain", remedy, sure=share < WRONG_COVERAGE)


class RawToScand(Transform):
    """Makes ``scan``, on the reference's own grid, and its ``preparation``. The images tell and confirm T1c."""

    def __call__(self, data: StudyData) -> StudyData:
        raw, scan = data["raw_scan"], _scan_of(data["raw_scan"])
        if (settled := settle_contrast(raw, scan)) is not raw:
            raw, scan = settled, _scan_of(settled)
        if "T1c" in scan.images and (raw.study.contrast_unknown or raw.study.t1_may_be_t1c):
            logger.info("%s: the images show contrast in %s", raw.study.case, raw.study.images["T1c"].name)
        scan.review_reasons += contrast_reasons(scan)
        return {**data, "raw_scan": raw, "scan": scan, "preparation": _record(raw, scan)}


class RawToModelGridd(Transform):
    """Makes ``image`` (4, x, y, z) at 1 mm over the scan's frame, straight from each sequence's own voxels."""

    def __call__(self, data: StudyData) -> StudyData:
        raw, scan = data["raw_scan"], data["scan"]
        grid = rescaled_grid(scan.frame.affine, scan.brain.shape, model_size(scan))
        images, absent = raw.z_scores(grid, raw.brain.on(grid) >= 0.5), np.zeros(grid.shape, np.float32)
        return {**data, "image": torch.from_numpy(np.stack([images.get(name, absent) for name in SEQUENCES]))}


def _scan_of(raw: RawScan) -> Scan:
    brain = raw.brain.on(raw.reference.grid) >= 0.5
    frame = Frame(raw.reference.grid, bounding_box(brain))
    brain = np.ascontiguousarray(frame.crop(brain))
    images = raw.z_scores(frame.own_grid, brain)
    volume_ml = np.count_nonzero(brain) * frame.voxel_mm3 / 1000
    return Scan(
        raw.study,
        frame,
        images,
        brain,
        dict.fromkeys(images, brain),
        dict.fromkeys(images, volume_ml),
        raw.review_reasons,
        max(float(volume.grid.spacing.max()) for volume in raw.volumes.values()),
    )


def _record(raw: RawScan, scan: Scan) -> dict[str, Any]:
    centre = apply_affine(scan.frame.affine, np.array(scan.brain.shape) / 2)
    sequences = {
        name: {
            "source": summary_of(source),
            "not_chosen": raw.study.alternatives.get(name, []),
            "slice_mm": round(float(raw.volumes[name].grid.spacing.max()), 2),
            "shift_mm": round(float(np.linalg.norm(apply_affine(raw.motions[name], centre) - centre)), 2),
            "rotation_degrees": round(_degrees(raw.motions[name]), 2),
            "coverage": round(float(np.count_nonzero(scan.images[name]) / np.count_nonzero(scan.brain)), 3),
            "motion_ras_mm": raw.motions[name].round(6).tolist(),
        }
        for name, source in raw.study.images.items()
    }
    brain = {"source": raw.brain_source, "volume_ml": round(float(scan.foreground_ml[raw.study.reference]), 1)}
    brain["restored_ml"] = round(raw.restored_ml, 1)
    return {"reference": raw.study.reference, "sequences": sequences, "brain": brain}


def _degrees(motion: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(motion[:3, :3]).magnitude()))
