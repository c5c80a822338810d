from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import custom_nets
from custom_nets import InputError
from custom_nets.core.labels import REGIONS
from custom_nets.networks import load_ensemble
from custom_nets.trust.calibration.fitting import best_candidate, fit_calibration
from custom_nets.trust.calibration.observation import LOGITS, Observation
from custom_nets.trust.verdict import judge_regions
from tests.support import AFFINE, TINY, load, read_csv, small_head, write_cohort, write_study


def signs_of(**given):
    plain = dict.fromkeys(("expected_error", "sample_error", "worst_sample_error", "low_confidence"), -3)
    plain["brain_ml"] = 1400
    plain |= dict.fromkeys(("thick_slices", "probable_outside_ml", "no_T1", "no_T1c", "no_T2", "no_FLAIR"), 0)
    return {name: np.ones(3) * value for name, value in (plain | {"found_ml": [90, 30, 5]} | given).items()}


def simulated(count, seed):
    """The error follows the first sign, and doubles for the core without T1c. Logits are 1.5 times too confident."""
    random, share = np.random.default_rng(seed), expit(LOGITS / 1.5)
    for number in range(count):
        signs = signs_of(expected_error=random.uniform(-3.5, -1.5, 3), no_T1c=number % 2)
        error = np.exp(signs["expected_error"] + random.normal(0, 0.1, 3)) * [1, 1 + number % 2, 1]
        volumes, counts = np.array([[90, 30, 5]]), np.array([[1000 * (1 - share), 1000 * share]] * 3)
        true, dice = volumes[0] * np.exp(random.normal(0, error**1.25)), np.array([1.02 - error])
        yield Observation("", True, ("T1",), 1, signs, dice, dice, volumes, true, counts, np.zeros(3))


@pytest.fixture(scope="module")
def model():
    return fit_calibration(list(simulated(200, seed=0)), 0, {})


def test_the_fit_recovers_a_known_model_and_its_intervals_cover_new_cases(model):
    assert model.temperatures == pytest.approx([1.5] * 3, abs=0.03)
    assert model.error.slopes["expected_error"] == pytest.approx([1] * 3, abs=0.05)
    assert model.error.slopes["no_T1c"] == pytest.approx([0, np.log(2), 0], abs=0.05)
    covered = []
    for case in simulated(400, seed=1):
        low, high = model.volume_intervals(case.signs, case.volumes_ml[0]).T
        covered += list((low <= case.true_volumes_ml) & (case.true_volumes_ml <= high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("gain", "chosen"), [(0.001, 0), (0.01, 1)])
def test_a_harsher_rule_must_earn_its_place(gain, chosen):
    dice = np.array([[0.8] * 3, [0.8 + gain] * 3])
    assert best_candidate([replace(next(simulated(1, 0)), dice=dice, lesion_dice=dice)]) == chosen


@pytest.mark.parametrize(
    ("volumes", "given", "marked", "marks_study"),
    [
        ([90, 30, 5], {}, "", False),
        ([90, 30, 0], {}, "", False),
        ([90, 30, 5], {"expected_error": [-3, -0.8, -3]}, "TC unreliable", True),
        ([90, 30, 5], {"expected_error": [-1.5, -1.5, -1.5]}, "WT unreliable", True),
        ([90, 30, 0.1], {"expected_error": [-3, -3, -0.8]}, "ET unreliable", False),
        ([90, 30, 5], {"worst_sample_error": [-0.3, -3, -3]}, "WT disagree", True),
        ([90, 30, 5], {"probable_outside_ml": [30, 0, 0]}, "WT outside", True),
        ([90, 0, 0], {}, "TC missed", True),
        ([0, 0, 0], {}, "WT no", True),
        ([1100, 300, 5], {}, "WT plausible", True),
    ],
)
def test_each_sign_marks_its_own_region(model, volumes, given, marked, marks_study):
    verdicts = judge_regions(signs_of(found_ml=volumes, **given), np.array(volumes), model, 0.75)
    found = [(name, reason) for name, verdict in zip(REGIONS, verdicts, strict=True) for reason in verdict.reasons]
    assert [(name, marked.split()[1] in reason) for name, reason in found] == [
        (name, True) for name in marked.split()[:1]
    ]
    assert any(verdict.marks_study for verdict in verdicts) == marks_study


def test_an_empty_region_gets_no_confident_figures_and_no_interval_exceeds_the_brain(model):
    _, core, enhancing = judge_regions(signs_of(found_ml=[90, 0, 0]), np.array([90, 0, 0]), model, 0.75)
    all_core = judge_regions(signs_of(found_ml=[90, 0.1, 0]), np.array([90, 90, 0]), model, 0.75)[1]
    assert np.isnan([core.estimated_dice, all_core.estimated_dice, enhancing.estimated_dice]).all()
    assert (core.interval_ml[0], core.interval_ml[1] > 90, enhancing.interval_ml[1] >= 0.5) == (0, True, True)
    assert model.volume_intervals(signs_of(expected_error=3), np.array([90, 30, 5])).max() == 1400


@pytest.fixture(scope="module")
def calibrated(tiny_run, tmp_path_factory):
    """Seven cases with all labels and sequences, and one with a mask of the whole tumour and no T2."""
    folder = tmp_path_factory.mktemp("calibration")
    write_cohort(folder / "cases", range(10, 17))
    write_study(folder / "cases" / "mask", 17, T2=None, seg=(small_head(17)["seg"] > 0).astype(np.uint8))
    rows = ["case,T1,T1c,T2,FLAIR,labels,label_scheme"]
    for case in sorted(folder.glob("cases/*")):
        files = (next(case.glob(f"*_{end}.nii.gz"), "") for end in ("t1", "t1c", "t2", "flair", "seg"))
        rows.append(",".join(map(str, [case.name, *files, "whole_tumour" * (case.name == "mask")])))
    (folder / "list.csv").write_text("\n".join(rows))
    options = {"weights": tiny_run, "sequences": "available", "degraded_copies": 2}
    return folder / "calibrated.pt", custom_nets.calibrate(folder / "list.csv", folder / "calibrated.pt", **options)


def test_calibrating_then_segmenting(calibrated, segment, study, tmp_path):
    weights, figures = calibrated[0], calibrated[1]["leave_one_out"]
    assert figures["interval_coverage"]["value"] > 0.75
    assert figures["error_auroc"]["value"] > 0.85
    assert figures["dice_ET"]["low"] > 0.5, "the mask's unknown regions must not score zero"

    thresholds = load_ensemble(weights).fitted["thresholds"]
    (result,), _ = segment(study, weights=weights, review_below=0.999), segment(study, "raw", **thresholds)
    low, high = result["regions"]["WT"]["volume_interval_ml"]
    assert low < result["regions"]["WT"]["volume_ml"] < high
    assert result["regions"]["WT"]["estimated_dice"] == pytest.approx(figures["dice_WT"]["value"], abs=0.05)
    assert any("whole tumour is unreliable" in reason for reason in result["review_reasons"])
    assert (result["status"], result["regions"]["WT"]["review"]) == ("review", True)
    assert np.array_equal(*(load(tmp_path / output / "head/head.nii.gz") for output in ("out", "raw")))

    segment(weights.with_name("cases"), "ranked", weights=weights, sequences="available")
    rows = read_csv(tmp_path / "ranked/cohort.csv")
    worst = [min(float(row[f"{region}_estimated_dice"]) for region in REGIONS) for row in rows]
    assert worst == sorted(worst)


@pytest.mark.parametrize(
    ("options", "slice_mm", "holds"),
    [
        ({"sequences": "T1,T1c,FLAIR"}, 1, True),
        ({"crf_weight": 2, "tta_draws": 3}, 5, True),
        ({}, 10, False),
        ({"sequences": "T2"}, 1, False),
        ({"tta": "flips"}, 1, False),
        ({"crf": "naive"}, 1, False),
        ({"min_lesion_mm3": 7}, 1, False),
    ],
)
def test_a_calibration_holds_only_for_what_it_was_fitted_with(calibrated, segment, tmp_path, options, slice_mm, holds):
    thick = {name: voxels[:, :, ::slice_mm] for name, voxels in small_head().items()}
    study = write_study(tmp_path / "thick", affine=AFFINE @ np.diag([1, 1, slice_mm, 1]), **thick)
    (result,) = segment(study, weights=calibrated[0], report=False, skip_checks=True, **options)
    assert (result["calibrated"], result["status"] != "unassessed") == (holds, holds)
    assert (result["regions"]["WT"]["volume_interval_ml"] is not None) == holds
    assert any("gliomaseg calibrate" in reason for reason in result["review_reasons"]) != holds


def test_fine_tuning_keeps_the_thresholds_and_drops_the_calibration(calibrated, cohort, tmp_path):
    tuned = custom_nets.train(cohort, tmp_path, overlays=[TINY], weights=calibrated[0], epochs=1)
    assert load_ensemble(tuned).fitted == {"thresholds": calibrated[1]["thresholds"]}


def test_training_sets_cases_aside_and_calibrates_on_them(tiny_run, tmp_path):
    cases, options = (
        write_cohort(tmp_path / "cases", [1, 2, *range(20, 28)]),
        {"overlays": [TINY], "weights": tiny_run, "epochs": 1},
    )
    # The starting weights have learned from the first two.
    with pytest.raises(InputError, match="3 cases are too few"):
        custom_nets.train(cases, tmp_path / "run", calibration_share=0.3, **options)
    assert not (tmp_path / "run" / "model.pt").exists()
    ensemble = load_ensemble(
        custom_nets.train(cases, tmp_path / "run", calibration_share=0.8, degraded_copies=0, **options)
    )
    assert (ensemble.training_record["runs"][-1]["cases"], ensemble.fitted["calibrations"][0]["cases"]) == (2, 8)
    assert (tmp_path / "run" / "model.calibration.json").exists()


def test_training_cases_are_refused(cohort, tiny_run, tmp_path):
    with pytest.raises(InputError, match="learned from this patient"):
        custom_nets.calibrate(cohort, tmp_path / "calibrated.pt", weights=tiny_run)
