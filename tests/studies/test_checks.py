import functools
import itertools
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from custom_nets import InputError
from custom_nets.core.sequences import SEQUENCES
from custom_nets.studies.checks.alignment import edge_agreement
from custom_nets.studies.checks.coverage import cut_tumour_reasons
from custom_nets.studies.checks.plausibility import check_scan
from custom_nets.studies.finding.discovery import find_studies
from custom_nets.studies.reading.scan import read_scan
from tests.support import BRATS, ORIGINALS, needs_real_data, save, small_head, write_study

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


def damaged(tmp_path, **changes):
    """A real study, with some of its images changed by a function."""
    study = find_studies(ORIGINALS / BRATS[2])[0]
    for name, source in study.images.items():
        image = nib.load(source.path)
        voxels = np.asarray(image.dataobj, np.float32)[40:200, 20:220]
        save(tmp_path / f"{name}.nii", changes.get(name, np.asarray)(voxels).astype(np.float32), image.affine)
    return check_scan(read_scan(find_studies(tmp_path)[0]))


def without(*box):
    def blank(voxels):
        voxels[box] = 0
        return voxels

    return blank


@needs_real_data
@pytest.mark.parametrize(
    "box", [np.s_[:, :, 52:58], np.s_[:60, :, :], np.s_[:70, :70, 60:]], ids=["slab", "side", "corner"]
)
def test_where_a_sequence_lacks_the_brain_it_is_absent_and_not_dark(tmp_path, box):
    scan = damaged(tmp_path, FLAIR=without(*box))
    assert "FLAIR covers only" in scan.review_reasons[0]
    assert not scan.frame.paste(scan.images["FLAIR"])[box].any()


def test_ventricles_that_were_clipped_to_zero_stay_dark(tmp_path):
    flair = small_head()["FLAIR"].copy()
    flair[26:34, 33:41, 25:33] = 0
    scan = synthetic(tmp_path, FLAIR=flair)
    assert (scan.frame.paste(scan.images["FLAIR"])[30, 37, 29] < -1, scan.coverage["FLAIR"]) == (True, 1)


@needs_real_data
def test_a_strong_bias_field_is_marked(tmp_path):
    scan = damaged(tmp_path, T1=lambda voxels: voxels * np.linspace(0.4, 1.6, 200)[:, None])
    assert "T1 is much brighter on one side" in scan.review_reasons[0]


@needs_real_data
def test_another_patients_sequence_under_the_same_brain_mask_is_marked():
    scan, other = real(BRATS[0]), real(BRATS[2]).images["T2"]
    fitted = ndimage.zoom(other, np.divide(scan.brain.shape, other.shape), order=1) * scan.brain
    assert any(
        reason.startswith("T2 ")
        for reason in check_scan(replace(scan, images=scan.images | {"T2": fitted}), True).review_reasons
    )
    assert (
        edge_agreement(replace(scan, images=scan.images | {"T2": fitted}), "T1c", "T2")
        < 1.25
        < edge_agreement(scan, "T1c", "T2")
    )


def test_a_field_of_view_that_cuts_the_tumour_is_marked(tmp_path):
    tumour = small_head()["seg"] > 0
    middle = int(ndimage.center_of_mass(tumour)[2])
    for top, reasons in ((None, 0), (middle, 1)):
        scan = synthetic(tmp_path, **{name: voxels[:, :, :top] for name, voxels in small_head().items()})
        found = list(cut_tumour_reasons(scan, scan.frame.crop(tumour[:, :, :top])))
        assert ["cuts the tumour at the top" in reason for reason in found] == [True] * reasons
