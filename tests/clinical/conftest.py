import numpy as np
import pytest

from benchmarks.dicom_studies import PROTOCOL, slab, write_series
from custom_nets.clinical.dicom.survey import survey_tree

SMALL = (8, 6, 12)


def find_series(root):
    return survey_tree(root).series


@pytest.fixture
def add_series(tmp_path):
    """Writes a small series of noise into tmp_path/dicom, with the tags of one of the four sequences or others."""

    def add(like=None, folder="dicom", shape=SMALL, slice_mm=5.0, **tags):
        affine = slab(np.array([3.0, -7, 11]), shape, (0.9, 1.2, slice_mm), tilt=12)
        voxels = np.random.default_rng(0).integers(0, 4000, shape).astype(np.float32)
        voxels[0, 0, 0] = 4000
        return write_series(tmp_path / folder, voxels, affine, PROTOCOL.get(like, {}) | tags), voxels, affine

    return add


@pytest.fixture
def four_series(add_series, tmp_path):
    for name in PROTOCOL:
        add_series(name)
    return tmp_path / "dicom"
