from types import SimpleNamespace

import pytest
import torch
from monai.losses import DiceLoss

from custom_nets.networks import AUNet, Ensemble, WindowedMember
from custom_nets.training.losses import ClassDiceLoss, RegionLoss
from custom_nets.training.member_network import place_networks
from custom_nets.training.optimizer import ConvolutionMuon
from custom_nets.training.schedules import ReduceOnPlateau, WarmupThenDecay


def test_an_absent_region_still_pushes_false_positives_down_in_half_precision():
    logits = torch.full((1, 3, 64, 64, 64), 2.0, dtype=torch.float16, requires_grad=True)
    (loss := RegionLoss()(logits, torch.zeros_like(logits))).backward()
    assert loss.isfinite()
    assert (logits.grad > 0).all()


def test_the_plateau_schedule_cuts_each_members_rate_alone():
    optimizer = torch.optim.Adam([{"params": [torch.zeros(1)]} for _ in range(2)], lr=1)
    history = SimpleNamespace(scores=[[0.5] * 11, [0.5] * 10 + [0.6]].__getitem__)
    ReduceOnPlateau(history, patience=10, factor=0.2)(SimpleNamespace(optimizer=optimizer))
    assert [group["lr"] for group in optimizer.param_groups] == [0.2, 1]


def test_the_region_loss_is_monais_dice():
    logits, target = torch.randn(2, 3, 4, 4, 4), (torch.rand(2, 3, 4, 4, 4) > 0.7).float()
    reference = DiceLoss(sigmoid=True, batch=True, smooth_nr=1, smooth_dr=1)
    torch.testing.assert_close(RegionLoss(cross_entropy=0)(logits, target), reference(logits, target))


def test_the_unpooled_loss_counts_a_small_tumour_as_much_as_a_large_one():
    target = torch.zeros(2, 3, 16, 16, 16)
    target[0], target[1, :, :4, :4, :4] = 1, 1
    small_one_missed = torch.stack([torch.full(target.shape[1:], logit) for logit in (30.0, -30.0)])
    losses = [RegionLoss(0, pooled)(small_one_missed, target).item() for pooled in (True, False)]
    assert losses == pytest.approx([0.008, 0.492], abs=0.001)


def test_the_cascades_loss_by_hand():
    """Three voxels of class 0 and one of class 1, each at p = 0.5, and one outside the brain."""
    target = torch.tensor([[1.0, 1, 1, 0, 0], [0, 0, 0, 1, 0]]).reshape(1, 2, 5, 1, 1)
    logits = torch.zeros_like(target)
    logits[0, 1, 4] = 9
    assert ClassDiceLoss()(logits, target).item() == pytest.approx(1 - (3 / (1 + 3) + 1 / (1 + 1)) / 2, abs=1e-4)


def test_the_rate_rises_holds_and_falls_for_each_network():
    optimizer, rates = torch.optim.SGD([torch.zeros(1)], lr=1), []
    for iteration in range(1, 21):
        state = SimpleNamespace(iteration=iteration, max_epochs=2, epoch_length=10)
        WarmupThenDecay(warmup_steps=2, decay_share=0.4)(
            SimpleNamespace(state=state, networks="ab", optimizer=optimizer)
        )
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates[::2] == rates[1::2] == pytest.approx([0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25])


def test_muon_orthogonalises_kernels_and_is_adam_for_the_rest():
    torch.manual_seed(0)
    kernel, bias, twin = torch.zeros(8, 4, 3, 3, 3), torch.ones(8), torch.ones(8)
    muon, adam = ConvolutionMuon([kernel, bias], lr=0.1, weight_decay=0.5), torch.optim.Adam([twin], 0.1, (0.9, 0.99))
    kernel.grad = torch.randn_like(kernel) * torch.logspace(0, -1.5, 8)[:, None, None, None, None]
    for _ in range(3):
        bias.grad = twin.grad = torch.randn(8)
        muon.step(), adam.step()
        kernel.grad = None
    torch.testing.assert_close(bias, twin)
    singular_values = torch.linalg.svdvals(kernel.flatten(1)) / (0.1 * 0.2 * 108**0.5)
    assert 0.6 < singular_values.min() < singular_values.max() < 1.25


def test_folding_frozen_statistics_changes_no_gradient():
    torch.manual_seed(0)
    network = AUNet(widths=(4, 4), encoder_blocks=(1, 0), decoder_blocks=(0,), norm="batch")
    patches = torch.randn(2, 4, 8, 8, 8) + 1
    network(patches)
    plain = torch.autograd.grad(network.eval()(patches).square().mean(), list(network.parameters()))
    (placed,) = place_networks(Ensemble([WindowedMember(network)]), "cpu", False)
    folded = torch.autograd.grad(placed.logits(patches, frozen_statistics=True).square().mean(), placed.parameters)
    torch.testing.assert_close(folded, plain, atol=1e-5, rtol=1e-3)
