import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from custom_nets.core.errors import InputError
from custom_nets.inference.inferer import EnsembleInferer
from custom_nets.inference.running_summary import RunningSummary
from custom_nets.inference.test_time_augmentation import Flips, MonteCarlo, OnePass
from custom_nets.networks import Ensemble, WindowedMember
from custom_nets.trust.uncertainty import UNCERTAINTY_MEASURES, volume_variation

ANY_TURN = {"flip_axes": [0, 1, 2], "rotation_degrees": 180, "scale": [0.8, 1.2], "noise": 0.05}


def summary_of_samples(*probabilities):
    summary = RunningSummary(torch.ones(2, 2, 2, dtype=torch.bool), sums_entropy=True)
    for probability in probabilities:
        summary.add(torch.full((3, 2, 2, 2), probability))
    return summary


def measured(name, summary):
    return UNCERTAINTY_MEASURES[name](summary, summary.mean_probability())[0, 0, 0, 0].item()


def test_the_papers_own_figures():
    assert measured("ensemble_entropy", summary_of_samples(0.176, 0.376)) == pytest.approx(0.85, abs=1e-3)
    one_dissenter = summary_of_samples(0.4, *[0.6] * 19)
    assert measured("vote_entropy", one_dissenter) * math.log(2) == pytest.approx(0.199, abs=1e-3)


def test_mutual_information_tells_disagreement_from_shared_doubt():
    assert measured("mutual_information", summary_of_samples(0.0, 1.0)) == pytest.approx(1, abs=1e-4)
    assert measured("mutual_information", summary_of_samples(0.5, 0.5)) == pytest.approx(0, abs=1e-4)


def test_volume_variation():
    assert volume_variation(summary_of_samples(0.9, 0.9, 0.9, 0.1).volumes()[:, 0]) == pytest.approx(3**-0.5)
    assert volume_variation(np.array([0, 0])) is None
    assert volume_variation(np.array([5])) is None


def test_an_unseen_voxel_is_no_vote_for_background():
    summary = summary_of_samples(0.8)
    summary.add(torch.zeros(3, 2, 2, 2), seen=torch.zeros(2, 2, 2, dtype=torch.bool))
    assert (summary.mean_probability().min().item(), summary.vote_share().min().item()) == pytest.approx((0.8, 1))


@pytest.fixture
def image():
    """Bright in one corner of a brain that fills its field, so that a turn would carry the tumour out."""
    volume = np.full((24, 40, 16), -1, np.float32)
    volume[:10, :14, :9] = 2
    return torch.from_numpy(ndimage.gaussian_filter(volume, 1)).expand(1, 4, -1, -1, -1).clone()


def sampled(augmentation, image, trained_with=ANY_TURN):
    network = torch.nn.Conv3d(4, 3, 1)
    network.weight.data.fill_(2), network.bias.data.fill_(-4)
    ensemble = Ensemble([WindowedMember(network, multiple=1, augmentation=trained_with)])
    return EnsembleInferer(augmentation)(image, ensemble)[0]


def test_flips_are_undone_and_keep_to_what_the_member_was_trained_with(image):
    flipped = sampled(Flips(), image)
    torch.testing.assert_close(flipped.mean_probability(), sampled(OnePass(), image).mean_probability())
    assert (len(flipped), len(sampled(Flips(), image, {"flip_axes": [0]}))) == (8, 2)


def test_monte_carlo_maps_every_turn_back_and_loses_no_corner(image):
    turned, plain = sampled(MonteCarlo(), image), sampled(OnePass(), image).vote_share()
    assert len(turned) == 20
    assert turned.vote_share()[:, :6, :9, :5].min() == 1
    assert ((turned.vote_share() > 0.5) != (plain > 0.5)).sum() < 0.03 * plain.sum()


def test_monte_carlo_is_seeded(image):
    first, again, other = (sampled(MonteCarlo(3, seed), image).mean_probability() for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_monte_carlo_turns_no_member_that_never_saw_a_turn_unless_told_to(image):
    plain = sampled(OnePass(), image, {}).mean_probability()
    with pytest.raises(InputError, match="every Monte Carlo draw would be the same"):
        sampled(MonteCarlo(3), image, {})
    assert (sampled(MonteCarlo(3, 0, ANY_TURN), image, {}).mean_probability() - plain).abs().max() > 0.02
