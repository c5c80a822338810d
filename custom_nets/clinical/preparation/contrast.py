"""Whether the image that is taken for T1c shows contrast agent. No list of words in descriptions is complete."""

from collections.abc import Iterator

import numpy as np

from custom_nets.studies.checks.appearance import sparse_box
from custom_nets.studies.reading.scan import Scan

# In z-scores. bundle/docs/raw-studies.md has how real images fare against these limits.
LEAST_BRIGHT_TAIL, LEAST_ENHANCEMENT = 1.4, 2.5


def bright_tail(scan: Scan, name: str) -> float:
    """How far the brightest voxels exceed white matter. Contrast agent lights up vessels, even without a tumour."""
    white_matter, brightest = np.percentile(_values(scan, name), (95, 99.8))
    return float(brightest - white_matter)


def enhancement(scan: Scan) -> float:
    """How far the voxels that gain most are brighter in T1c than in T1."""
    return float(np.percentile(_values(scan, "T1c") - _values(scan, "T1"), 99.8))


def contrast_reasons(scan: Scan) -> Iterator[str]:
    if "T1c" in scan.images and bright_tail(scan, "T1c") < LEAST_BRIGHT_TAIL:
        yield "the image does not confirm that T1c has contrast agent, so enhancing tumour may be missed"
    elif {"T1", "T1c"} <= scan.images.keys() and enhancement(scan) < LEAST_ENHANCEMENT:
        yield "T1c hardly enhances compared with T1, so both or neither may have contrast agent"


def _values(scan: Scan, name: str) -> np.ndarray:
    return scan.images[name][sparse_box(scan)][scan.brain[sparse_box(scan)]]
