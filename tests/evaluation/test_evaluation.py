import json
import logging
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import custom_nets
from custom_nets import InputError
from custom_nets.core.morphology import dilate, neighbourhood
from custom_nets.evaluation.measures.surface import hd95_surface, score_borders
from custom_nets.evaluation.measures.uncertainty import error_detection
from custom_nets.evaluation.summary import MEASURES
from tests.support import AFFINE, REAL, needs_real_data, read_csv, save, small_head, write_study


@needs_real_data
def test_every_value_of_the_organisers_programs(tmp_path):
    data = REAL / "metrics"
    custom_nets.evaluate(data / "truth", data / "prediction", tmp_path, brain_mask_dir=data / "brain")
    rows = {(row["case"], row["region"]): row for row in read_csv(tmp_path / "scores.csv")}
    for case, regions in json.loads((data / "expected.json").read_text()).items():
        for region, expected in regions.items():
            found = {name: float(cell) if (cell := rows[case, region][name]) else None for name in expected}
            assert found == pytest.approx(expected, abs=1e-4), (case, region)


def cube(start=4, enhancing=True):
    labels = np.zeros((24, 20, 20), np.uint8)
    labels[start : start + 10, 5:15, 5:15] = 2
    labels[start + 2 : start + 8, 7:13, 7:13] = 1
    labels[start + 3 : start + 7, 8:12, 8:12] = 4 if enhancing else 1
    return labels


def test_another_tools_folder_with_a_miss_a_false_alarm_and_a_baseline(tmp_path):
    for case in ("same", "moved", "missing", "=alarm"):
        save(tmp_path / f"truth/{case}.nii.gz", cube(enhancing=case != "=alarm"))
        save(tmp_path / f"perfect/{case}/seg.nii.gz", cube(enhancing=case != "=alarm"))
    save(tmp_path / "theirs/same.nii.gz", cube())
    save(tmp_path / "theirs/deep/moved/moved_t1ce_seg.nii.gz", cube(start=6))
    save(tmp_path / "theirs/=alarm_pred.nii", cube())
    summary = custom_nets.evaluate(
        tmp_path / "truth", tmp_path / "theirs", tmp_path / "s", baseline_dir=tmp_path / "perfect"
    )
    rows = {(row["case"], row["region"]): row for row in read_csv(tmp_path / "s/scores.csv")}
    assert [float(rows[case, "WT"]["dice"]) for case in ("same", "moved", "missing")] == [1, 0.8, 0]
    assert [float(rows["moved", "WT"][name]) for name in ("sensitivity", "specificity")] == [0.8, 1 - 200 / 8600]
    assert [rows["'=alarm", "ET"][name] for name in ("dice", "hd95_surface_mm", "lesion_fp")] == ["0.0", "374.0", "1"]
    assert (summary["missing"], summary["label_schemes"]) == (["missing"], ["brats2021"])
    difference = summary["comparison"]["differences"]["dice"]["WT"]
    assert difference["low"] < difference["value"] == pytest.approx(-0.3)
    assert "No prediction" in (tmp_path / "s/scores.html").read_text()


def test_a_prediction_on_another_grid_is_an_error_and_not_a_score(tmp_path):
    save(tmp_path / "truth/a.nii.gz", cube())
    save(tmp_path / "theirs/a.nii.gz", cube(), AFFINE @ np.diag([-1, 1, 1, 1]))
    with pytest.raises(InputError, match="not on the grid"):
        custom_nets.evaluate(tmp_path / "truth", tmp_path / "theirs", tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_a_folder_of_labels_follows_its_dataset_json_and_not_its_cases_names(tmp_path):
    case = "BraTS-GLI-00000-000.nii.gz"
    save(tmp_path / "labelsTr" / case, np.array([0, 2, 1, 0, 3], np.uint8)[cube()])
    save(tmp_path / "theirs" / case, cube())
    with pytest.raises(InputError, match="--label_scheme"):
        custom_nets.evaluate(tmp_path / "labelsTr", tmp_path / "theirs", tmp_path / "s")
    (tmp_path / "dataset.json").write_text('{"labels": {"edema": 1, "non-enhancing": 2, "enhancing": 3}}')
    summary = custom_nets.evaluate(tmp_path / "labelsTr", tmp_path / "theirs", tmp_path / "s")
    assert summary["means"]["dice"]["mean"]["value"] == 1


def test_our_own_output_is_scored_in_the_scheme_that_it_states(cohort, segment, tmp_path):
    segment(cohort, label_scheme="decathlon")
    means = custom_nets.evaluate(cohort, tmp_path / "out", tmp_path / "s")["means"]
    assert means["dice"]["TC"]["value"] > 0.7
    assert means["qu_dice_auc"]["mean"]["value"] > means["dice"]["mean"]["value"]
    assert means["error_auroc"]["mean"]["value"] > 0.8
    assert 0 < means["qu_ftn_auc"]["mean"]["value"] < 0.2


def test_the_comparison_with_a_baseline_is_printed(tmp_path, caplog):
    for folder, start in (("truth", 4), ("ours", 6), ("theirs", 9)):
        save(tmp_path / folder / "a.nii.gz", cube(start))
    with caplog.at_level(logging.INFO):
        custom_nets.evaluate(tmp_path / "truth", tmp_path / "ours", tmp_path / "s", baseline_dir=tmp_path / "theirs")
    assert "Dice WT +0.300 (+0.300 to +0.300)" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "scheme"), [("BraTS2021_00001", "BraTS-GLI-00002-000", None), ("old", "new", "brats2023")]
)
def test_label_editions_may_be_mixed(tmp_path, old, new, scheme):
    for case, labels in ((old, cube()), (new, cube().clip(max=3))):
        save(tmp_path / f"truth/{case}.nii.gz", labels)
        save(tmp_path / f"theirs/{case}.nii.gz", cube())
    summary = custom_nets.evaluate(tmp_path / "truth", tmp_path / "theirs", tmp_path / "s", label_scheme=scheme)
    assert (summary["cases"], summary["label_schemes"]) == (2, ["brats2021", "brats2023"])
    assert summary["means"]["dice"]["mean"]["value"] == 1
    with pytest.raises(InputError, match="correct --label_scheme"):
        custom_nets.evaluate(tmp_path / "truth", tmp_path / "theirs", tmp_path / "s", label_scheme="decathlon")


def test_a_mask_of_the_whole_tumour_scores_no_other_region(tmp_path):
    for case in ("moved", "missing"):
        save(tmp_path / f"truth/{case}.nii.gz", cube().clip(max=1))
    save(tmp_path / "theirs/moved.nii.gz", cube(start=6))
    summary = custom_nets.evaluate(tmp_path / "truth", tmp_path / "theirs", tmp_path / "s", label_scheme="whole_tumour")
    rows = read_csv(tmp_path / "s/scores.csv")
    assert [row["dice"] for row in rows] == ["0.0", "", "", "0.8", "", ""]
    assert not any(row[column] for row in rows if row["region"] != "WT" for column in (*MEASURES, "true_volume_ml"))
    assert [mean and mean["value"] for mean in summary["means"]["dice"].values()] == [0.4, None, None, 0.4]
    assert summary["failed_cases"] == ["missing"]


@pytest.fixture(scope="module")
def without_t1c(tmp_path_factory):
    """A folder with the study in cases/ and its result in out/."""
    folder = tmp_path_factory.mktemp("without_t1c")
    custom_nets.segment(write_study(folder / "cases/head"), folder / "out", sequences="T1,T2,FLAIR")
    return folder


def test_a_prediction_without_t1c_scores_no_enhancing_tumour(without_t1c, tmp_path):
    summary = custom_nets.evaluate(without_t1c / "cases", without_t1c / "out", tmp_path, label_scheme="brats2023")
    whole, core, enhancing = read_csv(tmp_path / "scores.csv")
    assert whole["dice"] and core["dice"] and not any(enhancing[column] for column in MEASURES)
    assert summary["means"]["dice"]["ET"] is None
    assert summary["other_images"] == summary["corrected"] == []


def test_an_edited_result_is_named(without_t1c, tmp_path):
    out = shutil.copytree(without_t1c / "out", tmp_path / "out")
    save(out / "head/head.nii.gz", small_head()["seg"])
    summary = custom_nets.evaluate(without_t1c / "cases", out, tmp_path / "s", label_scheme="brats2023")
    assert summary["corrected"] == ["head"]


def test_a_prediction_made_from_other_images_is_named(without_t1c, tmp_path, caplog):
    cases = write_study(tmp_path / "cases/head", FLAIR=small_head(1)["FLAIR"])
    with caplog.at_level(logging.INFO):
        summary = custom_nets.evaluate(cases, without_t1c / "out", tmp_path / "s", label_scheme="brats2023")
    assert summary["other_images"] == ["head"]
    assert "other image files than those beside the labels: head" in caplog.text
    assert "other image files" in (tmp_path / "s/scores.html").read_text(encoding="utf-8")


def test_distances_are_in_millimetres():
    one, other = cube() > 0, cube(start=6) > 0
    assert hd95_surface(one, other, (3, 1, 1)) == score_borders(one, other, (3, 1, 1))["hd95_pooled_mm"] == 6


def test_error_detection():
    wrong = np.arange(100) < 5
    uncertainty = np.where(np.arange(100) < 10, 100, 0).astype(np.uint8)
    assert error_detection(wrong, uncertainty) == pytest.approx({"error_auroc": 92.5 / 95, "calibration_error": 0})
    assert error_detection(wrong, uncertainty * 0) == pytest.approx({"error_auroc": 0.5, "calibration_error": 0.05})


@given(seed=st.integers(0, 999), spacing=st.tuples(*[st.sampled_from([0.5, 1.0, 3.0])] * 3))
def test_growing_a_mask_agrees_with_scipy(seed, spacing):
    mask = np.random.default_rng(seed).random((14, 9, 11)) > 0.995
    mask[0, 3, 10] = True
    assert np.array_equal(dilate(mask, 2), ndimage.binary_dilation(mask, ndimage.generate_binary_structure(3, 2), 2))
    assert np.array_equal(neighbourhood(mask, spacing, 4), ndimage.distance_transform_edt(~mask, spacing) <= 4)
