import numpy as np
import pytest
import torch

from custom_nets.inference.crf import ConditionalRandomFieldd
from custom_nets.inference.postprocessing import Postprocessor, Thresholds
from custom_nets.inference.running_summary import RunningSummary


def volumes_after(core=True, **rules):
    """Two lesions of 432 and 16 mm3. The first has 54 mm3 of core, 16 of it enhancing, and an enhancing speck of 2."""
    regions = np.zeros((3, 12, 12, 12), bool)
    regions[0, :6, :6, :6] = regions[0, 9:11, 9:11, 9:11] = True
    regions[1, :3, :3, :3] = regions[2, :2, :2, :2] = regions[2, 5, 5, 5] = core
    return (
        Postprocessor(regions * 0.9, 2.0)(Thresholds(**{"min_lesion_mm3": 0} | rules)).sum(axis=(1, 2, 3)) * 2
    ).tolist()


@pytest.mark.parametrize(
    ("rules", "volumes"),
    [
        ({"min_enhancing_mm3": 19}, [448, 56, 0]),
        ({"min_enhancing_mm3": 18}, [448, 56, 18]),
        ({"min_lesion_mm3": 17}, [432, 56, 18]),
        ({"min_core_part_mm3": 3}, [448, 54, 16]),
        ({"min_enhancing_part_mm3": 999}, [448, 56, 16]),
        ({"all_core_if_none": True}, [448, 56, 18]),
        ({"all_core_if_none": True, "min_core_share": 0.13}, [448, 448, 18]),
        ({"all_core_if_none": True, "core": False}, [448, 448, 0]),
        ({"core": False}, [448, 0, 0]),
    ],
)
def test_each_rule_counts_in_cubic_millimetres(rules, volumes):
    assert volumes_after(**rules) == volumes


@pytest.mark.parametrize(
    ("confidences", "kept"),
    [((0.9, 0.6, 0.85), [1, 0, 1]), ((0.6, 0.55, 0.7), [1, 0, 1]), ((0.7, 0.6, 0.6), [1, 0, 0])],
)
def test_unsure_lesions_go_but_never_the_largest_or_the_most_confident(confidences, kept):
    probabilities = np.zeros((3, 12, 4, 4))
    probabilities[:, :4], probabilities[:, 6:8], probabilities[:, 10:] = confidences
    regions = Postprocessor(probabilities, 1.0)(Thresholds(0, min_lesion_confidence=0.8))
    assert regions[:, [0, 6, 10], 0, 0].tolist() == [kept] * 3


def test_regions_come_out_nested():
    probabilities = np.random.default_rng(0).random((3, 6, 6, 6))
    whole, core, enhancing = Postprocessor(probabilities, 1.0)(Thresholds(0))
    assert (whole >= core).all()
    assert (core >= enhancing).all()
    np.testing.assert_array_equal(enhancing, probabilities[2] > 0.5)


@pytest.mark.parametrize(("kind", "edge"), [("none", 10), ("naive", 10), ("uncertainty", 8)])
def test_only_the_uncertainty_aware_crf_lets_the_image_settle_a_disputed_band(kind, edge):
    """The image's edge is at 8. Seventeen of twenty samples put it at 10, and all are sure."""
    image, samples = torch.ones(4, 16, 8, 8), RunningSummary(torch.ones(16, 8, 8, dtype=torch.bool))
    image[:, :8] = 4
    for sample_edge in [10] * 17 + [8] * 3:
        samples.add(torch.where(torch.arange(16) < sample_edge, 0.99, 0.01)[:, None, None].expand(3, 16, 8, 8))
    data = {"image": image, "samples": samples, "fused": samples.mean_probability()}
    found = ConditionalRandomFieldd(kind, weight=0.6, contrast=1)(data).get("marginals", data["fused"]) > 0.5
    assert found[0, :, 4, 4].tolist() == [True] * edge + [False] * (16 - edge)


def test_the_naive_crf_fills_a_speck_that_the_image_does_not_support():
    probabilities = torch.full((3, 7, 7, 7), 0.9)
    probabilities[:, 3, 3, 3] = 0.3
    samples = RunningSummary(torch.ones(7, 7, 7, dtype=torch.bool))
    samples.add(probabilities)
    # The votes are sure of the speck; the CRF must start from the probabilities.
    data = {"image": torch.ones(4, 7, 7, 7), "samples": samples, "fused": samples.vote_share()}
    assert (ConditionalRandomFieldd("naive", 1, 1)(data)["marginals"] > 0.5).all()
