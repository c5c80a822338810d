"""Leaving out a sequence that was acquired for a detail, such as the hippocampus, and cannot show the whole brain."""

from contextlib import suppress
from dataclasses import replace

from custom_nets.clinical.dicom.volumes import grid_of
from custom_nets.clinical.ranking import WHOLE_BRAIN_MM
from custom_nets.clinical.study import RawStudy, summary_of
from custom_nets.core.errors import InputError

_SLAB_MM = 80


def without_slabs(study: RawStudy) -> RawStudy:
    """Each would stop the study at the check of coverage. The study is marked instead."""
    extents = {}
    for name, source in study.images.items():
        with suppress(InputError):  # Reading the study will report it.
            extents[name] = grid_of(source).least_extent_mm
    if not extents or extents.get(study.reference, 0) < WHOLE_BRAIN_MM:
        return study
    # The images of both are needed to tell which is T1c.
    slabs = [name for name, mm in extents.items() if mm < _SLAB_MM and not (name == "T1" and study.contrast_unknown)]
    reasons = (
        f"{name} was left out: {summary_of(study.images[name])} spans only {extents[name]:.0f} mm" for name in slabs
    )
    images = {name: source for name, source in study.images.items() if name not in slabs}
    alternatives = {name: others for name, others in study.alternatives.items() if name not in slabs}
    return replace(study, images=images, alternatives=alternatives, review_reasons=(*study.review_reasons, *reasons))
