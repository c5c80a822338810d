"""Whether the images show all of the brain, and all of the tumour."""

from collections.abc import Iterator

import numpy as np

from custom_nets.studies.reading.scan import Scan

# The outermost slices of a whole brain are caps of a sphere, which widen by about this much for each mm of depth.
_CAP_MM2_PER_MM = 450
_CUT_TUMOUR_MM2 = 50
_SIDES = (("left", "right"), ("back", "front"), ("bottom", "top"))


def cut_tumour_reasons(scan: Scan, tumour: np.ndarray) -> Iterator[str]:
    """The sides on which the brain ends in a flat cut that goes through the ``tumour`` (x, y, z)."""
    for axis, (spacing, sides) in enumerate(zip(scan.frame.spacing, _SIDES, strict=True)):
        for end, side in zip((0, -1), sides, strict=True):
            faces = (np.count_nonzero(mask.take(end, axis)) for mask in (scan.brain, tumour))
            brain_mm2, tumour_mm2 = (voxels * scan.frame.voxel_mm3 / spacing for voxels in faces)
            if brain_mm2 > _CAP_MM2_PER_MM * (spacing + 1) and tumour_mm2 > _CUT_TUMOUR_MM2:
                yield f"the field of view cuts the tumour at the {side}, so its volumes are too small"
