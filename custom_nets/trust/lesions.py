"""What is reported of each separate part of the tumour."""

from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from custom_nets.core.morphology import bounding_box, components
from custom_nets.studies.reading.scan import Scan


def describe_lesions(scan: Scan, tumour: np.ndarray, probability: np.ndarray) -> list[dict[str, Any]]:
    """The tumour's separate parts, largest first. A part's confidence is its voxels' mean probability."""
    box = bounding_box(tumour)
    numbers, lesions = components(tumour[box])[0], []
    for number, part in enumerate(ndimage.find_objects(numbers) if numbers.size else [], start=1):
        inside = numbers[part] == number
        centre = [axis.mean() + a.start + b.start for axis, a, b in zip(inside.nonzero(), box, part, strict=True)]
        lesions.append(
            {
                "volume_ml": round(int(np.count_nonzero(inside)) * scan.frame.voxel_mm3 / 1000, 3),
                "confidence": round(float(probability[box][part][inside].mean()), 3),
                "centre_ras_mm": apply_affine(scan.frame.affine, centre).round(1).tolist(),
            }
        )
    return sorted(lesions, key=lambda lesion: -lesion["volume_ml"])
