import numpy as np
import pytest
from scipy.special import expit

import custom_nets
from custom_nets import InputError
from custom_nets.networks import load_ensemble
from custom_nets.trust.calibration.fitting import best_candidate, fit_calibration
from custom_nets.trust.calibration.observation import LOGITS, Observation
from tests.support import TINY, load, read_csv, write_cohort


def simulated(count, seed):
    """Cases whose error follows the first doubt, and whose logits are 1.5 times too confident."""
    random, share = np.random.default_rng(seed), expit(LOGITS / 1.5)
    for _ in range(count):
        doubts = random.uniform(-3.5, -1, (3, 2))
        error, volumes = np.exp(doubts[:, 0] + random.normal(0, 0.1, 3)), np.array([900, 30, 5])
        true = volumes * np.exp(random.normal(0, error**1.5))
        counts = np.array([[1000 * (1 - share), 1000 * share]] * 3)
        yield Observation("", (), doubts, np.array([1.02 - error]), np.array([volumes]), true, counts, np.zeros(3))


def test_the_fit_recovers_a_known_model_and_its_intervals_cover_new_cases():
    model = fit_calibration(list(simulated(100, seed=0)), 0)
    assert [*model.temperatures, *model.slopes] == pytest.approx([1.5, 1.5, 1.5, 1, 0], abs=0.03)
    covered = []
    for case in simulated(400, seed=1):
        low, high = model.volume_intervals(case.volumes_ml[0], case.doubts).T
        covered += list((low <= case.true_volumes_ml) & (case.true_volumes_ml <= high))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("gain", "chosen"), [(0.001, 0), (0.01, 1)])
def test_a_harsher_rule_must_earn_its_place(gain, chosen):
    dice = np.array([[0.8] * 3, [0.8 + gain] * 3])
    assert best_candidate([Observation("", (), None, dice, None, None, None, None)]) == chosen


def test_calibrating_then_segmenting(cohort, segment, study, tiny_run, tmp_path):
    cases, weights = write_cohort(tmp_path / "held_out", range(10, 18)), tmp_path / "calibrated.pt"
    figures = custom_nets.calibrate(cases, weights, weights=tiny_run)["leave_one_out"]
    assert figures["interval_coverage"]["value"] > 0.75
    assert figures["error_auroc"]["value"] > 0.85

    thresholds = load_ensemble(weights).fitted["thresholds"]
    (result,), _ = segment(study, weights=weights, review_below=0.999), segment(study, "raw", **thresholds)
    low, high = result["regions"]["WT"]["volume_interval_ml"]
    assert low < result["regions"]["WT"]["volume_ml"] < high
    assert result["regions"]["WT"]["estimated_dice"] == pytest.approx(figures["dice_WT"]["value"], abs=0.05)
    assert any("whole tumour is doubtful" in reason for reason in result["review_reasons"])
    assert np.array_equal(*(load(tmp_path / output / "head/head.nii.gz") for output in ("out", "raw")))

    segment(cases, "ranked", weights=weights)
    worst = [
        min(float(row[f"{r}_estimated_dice"]) for r in ("WT", "TC", "ET"))
        for row in read_csv(tmp_path / "ranked/cohort.csv")
    ]
    assert worst == sorted(worst)

    for other in ({"sequences": "T1c,FLAIR"}, {"tta": "flips"}):
        (result,) = segment(study, weights=weights, **other)
        assert (result["calibrated"], result["regions"]["WT"]["volume_interval_ml"]) == (False, None)
    tuned = custom_nets.train(cohort, tmp_path / "tuned", overlays=[TINY], weights=weights, epochs=1)
    assert load_ensemble(tuned).fitted == {}


def test_training_cases_are_refused(cohort, tiny_run, tmp_path):
    with pytest.raises(InputError, match="learned from this patient"):
        custom_nets.calibrate(cohort, tmp_path / "calibrated.pt", weights=tiny_run)
