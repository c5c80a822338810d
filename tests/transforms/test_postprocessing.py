from types import SimpleNamespace

import numpy as np
import pytest
import torch

from custom_nets.transforms.crf import ConditionalRandomFieldd
from custom_nets.transforms.postprocessing import (
    AllCoreIfNoned,
    DropDoubtfulLesionsd,
    DropSmallLesionsd,
    SmallEnhancingToNecrosisd,
    ThresholdRegionsd,
)
from custom_nets.uncertainty.calibration import Calibration
from custom_nets.uncertainty.consensus import Consensus


def volumes_after(rule, core=True):
    """Two lesions of 432 and 16 mm3; the first has 54 mm3 of core, 16 of it enhancing."""
    regions = np.zeros((3, 12, 12, 12), bool)
    regions[0, :6, :6, :6] = regions[0, 9:11, 9:11, 9:11] = True
    regions[1, :3, :3, :3] = regions[2, :2, :2, :2] = core
    scan = SimpleNamespace(frame=SimpleNamespace(voxel_mm3=2.0))
    return (rule({"regions": regions, "scan": scan})["regions"].sum(axis=(1, 2, 3)) * 2).tolist()


def test_each_rule_counts_in_cubic_millimetres():
    assert volumes_after(SmallEnhancingToNecrosisd(17)) == [448, 54, 0]
    assert volumes_after(SmallEnhancingToNecrosisd(16)) == [448, 54, 16]
    assert volumes_after(DropSmallLesionsd(17)) == [432, 54, 16]
    assert volumes_after(AllCoreIfNoned(True)) == [448, 54, 16]
    assert volumes_after(AllCoreIfNoned(True), core=False) == [448, 448, 0]
    assert volumes_after(AllCoreIfNoned(False), core=False) == [448, 0, 0]


@pytest.mark.parametrize(
    ("confidences", "kept"),
    [((0.9, 0.6, 0.85), [1, 0, 1]), ((0.6, 0.55, 0.7), [1, 0, 1]), ((0.7, 0.6, 0.6), [1, 0, 0])],
)
def test_doubtful_lesions_go_but_never_the_largest_or_the_most_confident(confidences, kept):
    probabilities = np.zeros((3, 12, 4, 4))
    probabilities[:, :4], probabilities[:, 6:8], probabilities[:, 10:] = confidences
    regions = DropDoubtfulLesionsd(0.8)({"regions": probabilities > 0.5, "probabilities": probabilities})["regions"]
    assert regions[:, [0, 6, 10], 0, 0].tolist() == [kept] * 3
    calibration = Calibration([2, 1, 1], [], [], 1, 8)
    tempered = {
        "probabilities": calibration.probabilities(torch.tensor(probabilities)).numpy(),
        "calibration": calibration,
    }
    np.testing.assert_array_equal(
        DropDoubtfulLesionsd(0.8)({"regions": probabilities > 0.5, **tempered})["regions"], regions
    )


def test_regions_come_out_nested():
    probabilities = np.random.default_rng(0).random((3, 6, 6, 6))
    whole, core, enhancing = ThresholdRegionsd()({"probabilities": probabilities})["regions"]
    assert (whole >= core).all()
    assert (core >= enhancing).all()
    np.testing.assert_array_equal(enhancing, probabilities[2] > 0.5)


@pytest.mark.parametrize(("kind", "edge"), [("none", 10), ("naive", 10), ("uncertainty", 8)])
def test_only_the_uncertainty_aware_crf_lets_the_image_settle_a_disputed_band(kind, edge):
    """The image's edge is at 8. Seventeen of twenty samples put it at 10, and all are sure."""
    image, consensus = torch.ones(4, 16, 8, 8), Consensus(torch.ones(16, 8, 8, dtype=torch.bool))
    image[:, :8] = 4
    for sample_edge in [10] * 17 + [8] * 3:
        consensus.add(torch.where(torch.arange(16) < sample_edge, 0.99, 0.01)[:, None, None].expand(3, 16, 8, 8))
    data = {"image": image, "consensus": consensus, "probabilities": consensus.mean_probability()}
    found = ConditionalRandomFieldd(kind, weight=0.6, contrast=1)(data)["probabilities"] > 0.5
    assert found[0, :, 4, 4].tolist() == [True] * edge + [False] * (16 - edge)


def test_the_naive_crf_fills_a_speck_that_the_image_does_not_support():
    probabilities = torch.full((3, 7, 7, 7), 0.9)
    probabilities[:, 3, 3, 3] = 0.3
    consensus = Consensus(torch.ones(7, 7, 7, dtype=torch.bool))
    data = {"image": torch.ones(4, 7, 7, 7), "consensus": consensus, "probabilities": probabilities}
    assert (ConditionalRandomFieldd("naive", 1, 1)(data)["probabilities"] > 0.5).all()
