"""Whether T1c shows contrast agent, and T1 none. No list of words in descriptions is complete."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from custom_nets.studies.checks.appearance import sparse_box, sparse_depth
from custom_nets.studies.reading.scan import Scan

# Set on the training splits. bundle/docs/raw-studies.md has how other images fare against these limits.
LEAST_BRIGHT_TAIL, MOST_PLAIN_TAIL, LEAST_ENHANCEMENT = 1.0, 1.4, 2.5
_THIN_MM, _RIM_MM = 5, 6.5


def bright_tail(scan: Scan, name: str) -> float:
    """How far the brightest thin structures stand out, in units of the spread of the brain's intensities.

    Contrast agent lights up veins and the choroid plexus, even without a tumour. The rim does not count: fat and
    arteries are bright there without it, and brain masks differ in how much of them they keep.
    """
    image, spacing = scan.images[name], scan.frame.spacing
    grey, usual, white = np.percentile(_values(scan, image), (25, 50, 90))
    # Noise is thin too, and finer pixels have more of it.
    image = ndimage.uniform_filter(np.where(scan.brain, image, np.float32(usual)), np.rint(1 / spacing).astype(int))
    surroundings = ndimage.grey_opening(image, tuple(2 * (_THIN_MM / 2 / spacing).astype(int) + 1))
    excess = _values(scan, image) - np.maximum(_values(scan, surroundings), usual)
    depth = sparse_depth(scan)
    return float(np.percentile(excess[depth >= min(_RIM_MM, depth.max())], 99.8) / max(white - grey, 1e-6))


def enhancement(scan: Scan) -> float:
    """How far the voxels that gain most are brighter in T1c than in T1, in z-scores."""
    return float(np.percentile(_values(scan, scan.images["T1c"]) - _values(scan, scan.images["T1"]), 99.8))


def contrast_reasons(scan: Scan) -> Iterator[str]:
    # Without T1c, more is at stake: enhancing tumour would go unmeasured.
    plain_limit = MOST_PLAIN_TAIL if "T1c" in scan.images else LEAST_BRIGHT_TAIL
    if "T1c" in scan.images and bright_tail(scan, "T1c") < LEAST_BRIGHT_TAIL:
        yield "the image does not confirm that T1c has contrast agent, so enhancing tumour may be missed"
    elif {"T1", "T1c"} <= scan.images.keys() and enhancement(scan) < LEAST_ENHANCEMENT:
        yield "T1c hardly enhances compared with T1, so both or neither may have contrast agent"
    elif "T1" in scan.images and bright_tail(scan, "T1") > plain_limit:
        yield "T1 seems to have contrast agent; if so, give it as T1c, by --series or by its file's name"


def _values(scan: Scan, image: np.ndarray) -> np.ndarray:
    return image[sparse_box(scan)][scan.brain[sparse_box(scan)]]
