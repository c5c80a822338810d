"""From a raw ``study`` through a ``head`` to what the pipeline takes from there: ``scan`` and the model's ``image``."""

import logging
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_nets.clinical.brain import (
    PLAUSIBLE_ML,
    agreement_findings,
    extracted,
    shape_findings,
    without_dim_rim,
    without_fine_gaps,
)
from custom_nets.clinical.choice import contrast_error
from custom_nets.clinical.edge_match import edge_matches
from custom_nets.clinical.head import Head
from custom_nets.clinical.registration import Target
from custom_nets.clinical.series import Series
from custom_nets.clinical.volumes import Volume, mask_on, rescaled_grid
from custom_nets.errors import InputError
from custom_nets.metrics.overlap import dice
from custom_nets.options import switch
from custom_nets.studies.appearance import pair_features, shipped_appearance
from custom_nets.studies.checks import Finding
from custom_nets.studies.frame import Frame, bounding_box
from custom_nets.studies.images import Grid
from custom_nets.studies.scan import Scan, foreground_of
from custom_nets.studies.sequences import SEQUENCES
from custom_nets.transforms.model_grid import model_size

logger = logging.getLogger("custom_nets.results")
Data = dict[Hashable, Any]

# bundle/docs/raw-studies.md has how real and wrong pairs fare against these limits.
DOUBTFUL_MATCH, WRONG_MATCH = 1.3, 1.18
DOUBTFUL_COVERAGE, WRONG_COVERAGE = 0.95, 0.6
MOST_ROTATION_DEGREES = 45
CONTRAST_MARGIN = 4.0
_STRIPPED_DICE = 0.8
_ON_THE_HEAD = 0.8
_EXTRACTED, _STRIPPED = "extracted", "already skull-stripped"


class ReadHeadd(Transform):
    """Reads ``study`` as ``head``."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        return {**data, "head": Head.read(data["study"])}


class HeadStepd(Transform):
    """Works on ``head`` in place. A sure finding ends the study, unless the user has chosen to ``skip`` checks."""

    def __init__(self, skip: bool = False) -> None:
        self.skip = switch(skip, "--skip_checks")

    def findings(self, head: Head) -> Iterator[Finding]:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        data["head"].judge(self.findings(data["head"]), self.skip)
        return dict(data)


class FindBraind(HeadStepd):
    """The user's mask, or the brain as extracted from the reference, or all of a reference that has no skull."""

    def findings(self, head: Head) -> Iterator[Finding]:
        name, grid, reference = head.study.reference, head.whole_grid, head.reference
        image, field_of_view = head.whole(name), reference.covers(grid)
        if head.study.brain_mask:
            mask = head.study.read_brain_mask()
            brain, head.brain_source = mask_on(grid, mask.voxels > mask.voxels.max() / 1000, mask.grid), "given"
            if np.count_nonzero(brain & (image > image.mean())) < _ON_THE_HEAD * np.count_nonzero(
                brain & field_of_view
            ):
                yield Finding(f"the brain mask does not lie on the head in {name}", "give one in its space", sure=True)
        else:
            brain, head.brain_source = extracted(image), _EXTRACTED
            foreground = mask_on(grid, foreground_of(reference.voxels, head.study.images[name]), reference.grid)
            if dice(brain, foreground) > _STRIPPED_DICE:
                brain, head.brain_source = without_dim_rim(foreground, image), _STRIPPED
            elif name not in ("T1", "T1c"):
                yield Finding("the brain can be extracted only from T1 or T1c", "give a --brain_mask", sure=True)
            else:
                field_of_view &= without_fine_gaps(reference.shows(grid))
        if not (brain := brain & field_of_view).any():
            raise InputError(f"no brain was found in {name}; check that it shows a head, and any --brain_mask")
        head.brain = Volume(brain.astype(np.float32), grid)
        yield from shape_findings(brain, field_of_view)


class RegisterSequencesd(HeadStepd):
    """Moves each sequence rigidly onto the reference."""

    def findings(self, head: Head) -> Iterator[Finding]:
        reference, brain = head.study.reference, head.brain.voxels > 0
        target = Target(Volume(head.reference.on(head.whole_grid), head.whole_grid), brain)
        head.motions |= {name: target.register(volume) for name, volume in head.volumes.items() if name != reference}
        for name, match in edge_matches({n: head.registered(n) for n in head.volumes}, reference, head.brain).items():
            remedy = f"check that both show the same head, or leave {name} out by --sequences"
            if match < WRONG_MATCH or _degrees(head.motions[name]) > MOST_ROTATION_DEGREES:
                yield Finding(f"{name} could not be registered to {reference}", remedy, sure=True)
            elif match < DOUBTFUL_MATCH:
                yield Finding(f"the registration of {name} to {reference} is doubtful", remedy)


class ConfirmBraind(HeadStepd):
    """Adds the brain that other sequences show, so that nothing is lost because the reference lacks it.

    A head's brain is extracted from T1 too: a tumour that fools one extraction seldom fools both.
    """

    def findings(self, head: Head) -> Iterator[Finding]:
        if head.brain_source == _STRIPPED:
            grid, brain = head.whole_grid, head.brain.voxels > 0
            padding = head.reference.covers(grid) & ~head.reference.shows(grid)
            for name in head.volumes.keys() - {head.study.reference}:
                shown = head.registered(name).shows(grid)
                if 0 < np.count_nonzero(shown) / 1000 < PLAUSIBLE_ML[1]:
                    brain |= without_dim_rim(shown, head.whole(name)) & padding
            head.brain = Volume(brain.astype(np.float32), grid)
        if head.brain_source == _EXTRACTED and {"T1", "T1c"} <= set(head.volumes):
            seen = head.registered("T1").shows(head.whole_grid) & head.reference.covers(head.whole_grid)
            first, second = head.brain.voxels > 0, extracted(head.whole("T1")) & seen
            head.brain = Volume((first | second).astype(np.float32), head.whole_grid)
            yield from agreement_findings(first & seen, second)


class CheckCoveraged(HeadStepd):
    """Whether each sequence shows the whole brain, but for the outer 3 mm, on which brain masks differ."""

    def findings(self, head: Head) -> Iterator[Finding]:
        brain = head.brain.voxels > 0
        inner = ndimage.minimum_filter(brain, 7)
        for name in head.volumes:
            share = head.registered(name).shows(head.brain.grid)[inner if inner.any() else brain].mean()
            if share < DOUBTFUL_COVERAGE:
                remedy = f"give a series that covers it all, or leave {name} out by --sequences"
                yield Finding(f"{name} covers only {share:.0%} of the brain", remedy, sure=share < WRONG_COVERAGE)


class HeadToScand(Transform):
    """Makes ``scan``, on the reference's own grid, and the ``record`` of how. Here the images tell T1 from T1c."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        head, scan = data["head"], _scan_of(data["head"])
        if head.study.contrast_unknown:
            if _contrast_is_swapped(scan):
                head = _swapped(head)
                scan = _scan_of(head)
            logger.info("%s: the images show contrast in %s", head.study.case, head.study.images["T1c"].name)
        return {**data, "head": head, "scan": scan, "record": {"raw": _record(head, scan)}}


class HeadToModelGridd(Transform):
    """Makes ``image`` (4, x, y, z) at 1 mm over the scan's frame, straight from each sequence's own voxels."""

    def __call__(self, data: Mapping[Hashable, Any]) -> Data:
        head, scan = data["head"], data["scan"]
        grid = rescaled_grid(scan.frame.affine, scan.brain.shape, model_size(scan))
        images, absent = head.z_scores(grid, head.brain.on(grid) >= 0.5), np.zeros(grid.shape, np.float32)
        return {**data, "image": torch.from_numpy(np.stack([images.get(name, absent) for name in SEQUENCES]))}


def _scan_of(head: Head) -> Scan:
    brain = head.brain.on(head.reference.grid) >= 0.5
    frame = Frame(head.reference.grid, bounding_box(brain))
    brain = np.ascontiguousarray(frame.crop(brain))
    images = head.z_scores(Grid.from_affine(brain.shape, frame.affine), brain)
    volume_ml = np.count_nonzero(brain) * frame.voxel_mm3 / 1000
    return Scan(
        head.study, frame, images, brain, dict.fromkeys(images, brain), dict.fromkeys(images, volume_ml), head.doubts
    )


def _contrast_is_swapped(scan: Scan) -> bool:
    features, names = pair_features(scan), {name: name for name in scan.images}
    as_named, swapped = (shipped_appearance().reading(features, each).cost for each in (names, _exchanged(names)))
    if abs(as_named - swapped) < CONTRAST_MARGIN:
        raise contrast_error(scan.study.images)
    return swapped < as_named


def _exchanged(by_sequence: Mapping[str, Any]) -> dict[str, Any]:
    return {**by_sequence, "T1": by_sequence["T1c"], "T1c": by_sequence["T1"]}


def _swapped(head: Head) -> Head:
    """With T1 and T1c exchanged, and so in the other one's space."""
    back = np.linalg.inv(head.motions["T1"])
    motions = {name: back @ motion for name, motion in _exchanged(head.motions).items()}
    study = replace(head.study, images=_exchanged(head.study.images))
    doubts = [re.sub(r"\bT1c?\b", lambda name: "T1c" if name[0] == "T1" else "T1", doubt) for doubt in head.doubts]
    swapped = Head(study, _exchanged(head.volumes), motions, head.brain_source, doubts)
    swapped.brain = head.brain.moved(back)
    return swapped


def _record(head: Head, scan: Scan) -> dict[str, Any]:
    centre = apply_affine(scan.frame.affine, np.array(scan.brain.shape) / 2)
    sequences = {
        name: {
            "source": f"series {source.summary}" if isinstance(source, Series) else source.name,
            "shift_mm": round(float(np.linalg.norm(apply_affine(head.motions[name], centre) - centre)), 2),
            "rotation_degrees": round(_degrees(head.motions[name]), 2),
            "coverage": round(float(np.count_nonzero(scan.images[name]) / np.count_nonzero(scan.brain)), 3),
            "motion_ras_mm": head.motions[name].round(6).tolist(),
        }
        for name, source in head.study.images.items()
    }
    brain = {"source": head.brain_source, "volume_ml": round(float(scan.foreground_ml[head.study.reference]), 1)}
    return {"reference": head.study.reference, "sequences": sequences, "brain": brain}


def _degrees(motion: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(motion[:3, :3]).magnitude()))
