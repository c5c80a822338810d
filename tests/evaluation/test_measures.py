"""Each measure on synthetic masks, against values worked out from its definition."""

import numpy as np
import pytest

from custom_nets.evaluation.failure import has_failed
from custom_nets.evaluation.measures.lesions import lesion_scores
from custom_nets.evaluation.measures.surface import hd95_surface, score_borders
from custom_nets.evaluation.measures.uncertainty import qu_brats_areas

MM = (1.0, 1.0, 1.0)


def bars(*spans):
    """Boxes of 5 x 5 voxels in cross-section, over these ranges of x: 25 voxels for each step."""
    mask = np.zeros((80, 13, 13), bool)
    for start, stop in spans:
        mask[start:stop, 4:9, 4:9] = True
    return mask


def score_lesions(prediction, truth, spacing=MM):
    """Dice, HD95, and the numbers found, false and missed."""
    return tuple(lesion_scores(prediction, truth, spacing, hd95_surface(prediction, truth, spacing)).values())


def test_a_found_a_missed_and_a_false_lesion_count_alike():
    # The first shares 8 of its 10 steps, and its ends, an eighth of its surface each, are 2 mm off.
    scores = score_lesions(bars((6, 16), (60, 61)), bars((4, 14), (30, 40)))
    assert scores == pytest.approx(((0.8 + 0 + 0) / 3, (2 + 374 + 374) / 3, 1, 1, 1))


def test_true_lesions_join_across_six_voxels_and_not_seven():
    # Joined, 10 of 20 steps are found. Three dilations from each side close a gap of six.
    assert score_lesions(bars((4, 14)), bars((4, 14), (20, 30)))[::2] == pytest.approx((2 * 10 / 30, 1, 0))
    assert score_lesions(bars((4, 14)), bars((4, 14), (21, 31))) == (0.5, 187, 1, 0, 1)


def test_a_part_within_three_voxels_belongs_to_the_lesion():
    assert score_lesions(bars((4, 14), (16, 18)), bars((4, 14)))[::3] == pytest.approx((2 * 10 / 22, 0))
    assert score_lesions(bars((4, 14), (17, 19)), bars((4, 14)))[::3] == (0.5, 1)


def test_true_lesions_of_up_to_50_cubic_millimetres_are_ignored():
    large, both = bars((4, 14)), bars((4, 14), (30, 32))
    assert score_lesions(large, both) == score_lesions(both, both) == (1, 0, 1, 0, 0)
    assert score_lesions(large, both, (1.1, 1.0, 1.0)) == (0.5, 187, 1, 0, 1)
    assert score_lesions(bars(), bars()) == (1, 0, 0, 0, 0)


def test_qu_brats_areas_of_nine_voxels():
    # Two true positives, a false positive, a false negative, four true negatives, and one beyond the brain.
    prediction = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0], bool)
    truth = np.array([1, 1, 0, 1, 0, 0, 0, 0, 0], bool)
    uncertainty = np.array([0, 50, 100, 0, 0, 0, 0, 24, 100], np.uint8)
    # A voxel is kept from the threshold that equals or passes its own: 50, 100, and 25 for 24. The trapezoid rule
    # moves each such step of a curve to half a threshold, 1.25, before that.
    dice = 0.4875 * 2 / 3 + 0.5 * 4 / 5 + 0.0125 * 4 / 6
    positives, negatives = 0.4875 / 2, 0.2375 / 4
    assert qu_brats_areas(prediction, truth, uncertainty, np.arange(9) < 8) == pytest.approx(
        {
            "qu_dice_auc": dice,
            "qu_ftp_auc": positives,
            "qu_ftn_auc": negatives,
            "qu_score": (dice + 2 - positives - negatives) / 3,
        }
    )
    assert qu_brats_areas(prediction, truth, 0 * uncertainty, None) == pytest.approx({"qu_dice_auc": 4 / 6})


def test_surface_dice_averages_the_two_directions():
    # A bar of n steps has two ends of 25 border voxels, and n - 2 rings of 16: 178 for 10 steps, 194 for 11. Off the
    # other's border lie the middle 9 of the short bar's end, and all 25 of the long bar's, each by one step.
    short, long = bars((4, 14)), bars((4, 15))
    exact = (169 / 178 + 169 / 194) / 2
    assert score_borders(short, long, MM) == pytest.approx({"hd95_pooled_mm": 1, "nsd_05mm": exact, "nsd_1mm": 1})
    assert score_borders(short, long, (3.0, 3.0, 3.0))["nsd_1mm"] == pytest.approx(exact)
    assert [score_borders(mask, bars(), MM)["nsd_05mm"] for mask in (short, bars())] == [0, 1]


@pytest.mark.parametrize(
    ("dice", "volume_ml", "failed"),
    [((0.75, 0.5, 0.5), 9, False), ((0.74, 1, 1), 0.1, True), ((1, 1, 0), 0.5, False), ((1, 0.49, np.nan), 1, True)],
)
def test_a_small_core_or_enhancing_tumour_fails_no_case(dice, volume_ml, failed):
    assert has_failed(np.array(dice), np.full(3, volume_ml), np.full(3, volume_ml)) == failed
