import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from custom_nets import InputError
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.checks.plausibility import check_scan
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.scan import read_scan
from tests.support import BRATS, ORIGINALS, needs_real_data, small_head, write_study

FULL_SIZE = np.diag([2.5, 2.5, 2.5, 1])


@functools.cache
def real(case):
    return read_scan(find_studies(ORIGINALS / case, channel_order="FLAIR,T1,T1c,T2")[0])


def synthetic(folder, **replaced):
    return read_scan(find_studies(write_study(folder, affine=FULL_SIZE, **replaced))[0])


@needs_real_data
@pytest.mark.parametrize("case", [*BRATS, "BRATS_001"])
def test_real_studies_pass_and_every_swap_of_two_sequences_is_caught(case):
    scan = real(case)
    assert check_scan(scan).review_reasons == []
    for one, other in itertools.combinations(SEQUENCES, 2):
        swapped = replace(scan, images=scan.images | {one: scan.images[other], other: scan.images[one]})
        assert f"the {one} file looks like {other}" in check_scan(swapped, skip=True).review_reasons[0]


@needs_real_data
@pytest.mark.parametrize("move", [lambda v: np.roll(v, 5, axis=1), lambda v: v[::-1]], ids=["shifted", "mirrored"])
def test_a_moved_sequence_under_the_same_brain_mask_is_marked(move):
    scan = real(BRATS[0])
    moved = replace(scan, images=scan.images | {"FLAIR": move(scan.images["FLAIR"]) * scan.brain})
    assert "FLAIR seems not to be co-registered" in check_scan(moved).review_reasons[0]


def with_skull(voxels):
    return np.where(voxels > 0, voxels, 300 * ndimage.binary_dilation(voxels > 0, iterations=9)).astype(np.int16)


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"T1": small_head()["T1c"] * 2}, "T1 and T1c are the same image"),
        ({"T2": np.roll(small_head()["T2"], 9, axis=0)}, "T2 seems not to be co-registered"),
        ({name: with_skull(np.pad(small_head()[name], 10)) for name in SEQUENCES}, "skull"),
    ],
)
def test_a_sure_finding_refuses_and_overruling_it_is_recorded(tmp_path, replaced, message):
    scan = synthetic(tmp_path, **replaced)
    with pytest.raises(InputError, match=f"{message}.*--skip_checks"):
        check_scan(scan)
    assert any(message in reason and "overruled" in reason for reason in check_scan(scan, skip=True).review_reasons)
