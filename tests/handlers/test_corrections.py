"""A label file that is edited in the output folder."""

import nibabel as nib
import numpy as np
import pytest

from custom_nets import InputError
from custom_nets.handlers import ReportHandler
from custom_nets.studies import find_studies
from tests.support import AFFINE, load, read_csv, save, small_head, write_study


@pytest.fixture
def labels(segment, study, tmp_path):
    segment(study)
    return tmp_path / "out/head/head.nii.gz"


def cube(value=3):
    """Of 1 mL, on the patient's left."""
    voxels = np.zeros_like(small_head()["seg"])
    voxels[10:20, 30:40, 25:35] = value
    return voxels


def test_a_correction_is_kept_and_measured_beside_the_models_figures(segment, study, labels, tmp_path):
    (before,), models = segment(study), load(labels)
    nib.save(nib.Nifti1Image(cube().astype(np.float32), AFFINE).slicer[40:5:-1, 20:], labels)
    saved = labels.read_bytes()
    for options in ({}, {}, {"prepared": True}):
        (result,) = segment(study, **options)
        assert (before["corrected"], result["corrected"], labels.read_bytes()) == (False, True, saved)
        assert [each["volume_ml"] for each in result["regions"].values()] == [1, 1, 1]
        assert (result["model"]["regions"], result["lesions"][0]["side"]) == (before["regions"], "left")
    np.testing.assert_array_equal(load(labels.with_name("head_model.nii.gz")), models)
    (row,) = read_csv(tmp_path / "out/cohort.csv")
    assert (row["ET_volume_ml"], row["corrected"]) == ("1.0", "True")

    (labelled,) = find_studies(tmp_path / "out")
    assert (labelled.label_file, labelled.patient, labelled.problem) == (labels, "head", None)
    np.testing.assert_array_equal(load(labelled.images["T2"].path), small_head()["T2"])
    labels.unlink()
    assert segment(study)[0]["regions"] == before["regions"]
    with pytest.raises(InputError, match="none is corrected"):
        find_studies(tmp_path / "out")


def test_a_correction_that_does_not_fit_is_refused_and_kept(segment, study, labels):
    def refusal(voxels, affine=AFFINE, **options):
        saved = save(labels, voxels, affine).read_bytes()
        with pytest.raises(InputError) as error:
            segment(study, **options)
        assert labels.read_bytes() == saved
        return str(error.value)

    assert "has the label 7" in refusal(cube(7))
    assert "does not lie on the study's grid" in refusal(cube(), np.diag([-1, -1, 1, 1]) @ AFFINE)
    assert "--label_scheme brats2023" in refusal(cube(), label_scheme="decathlon")
    write_study(study, seed=1)
    assert "corrected on other images" in refusal(cube())


def test_an_edit_during_a_run_is_not_overwritten(segment, study, labels, monkeypatch):
    monkeypatch.setattr(ReportHandler, "write", lambda *_: save(labels, cube()))
    with pytest.raises(InputError, match="edited during this run"):
        segment(study, probabilities=True)
    np.testing.assert_array_equal(load(labels), cube())


def test_a_correction_in_another_format_or_on_another_reference_is_not_overlooked(segment, study, labels):
    segment(study)
    stray = save(labels.with_name("head.nii"), cube())
    for read in (lambda: segment(study), lambda: find_studies(labels.parents[1])):
        with pytest.raises(InputError, match="looks like a correction"):
            read()
    stray.unlink(), save(labels, cube())
    with pytest.raises(InputError, match="corrected on other images"):
        segment(study, sequences="T2,FLAIR")
