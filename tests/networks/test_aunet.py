from copy import deepcopy

import pytest
import torch
from monai.bundle import ConfigParser
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from custom_nets.files import CONFIGS
from custom_nets.inference.runtime import optimise_for_inference
from custom_nets.networks import AUNet, Cascade, Ensemble, MultiView, WindowedMember
from custom_nets.networks.aunet.inception import MultiViewInception, PerSequenceConvolution
from custom_nets.training.member_network import place_networks

VIEWS = {"sagittal": 3, "axial": 5, "coronal": 7}


def configured(member, *configs):
    files = [CONFIGS / f"{name}.json" for name in ("train", *configs)]
    return ConfigParser(ConfigParser.load_config_files(files)).get_parsed_content(member)


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_the_papers_parameter_counts():
    with torch.device("meta"):
        assert parameters(configured("member_3d", "aunet_paper")) == 40_971_235
        assert parameters(configured("member_2_5d", "aunet_paper")) == 40_971_235 + 3_168
        assert parameters(AUNet(widths=(32, 32, 64, 128, 256, 512))) == 73_938_403


@pytest.mark.parametrize("member", ["member_3d", "member_2_5d"])
def test_the_compact_size_keeps_to_its_budget(member):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = configured(member).network
        assert network(torch.empty(1, 4, 144, 176, 144)).shape == (1, 3, 144, 176, 144)
    assert 0.8e6 < parameters(network) < 1.05e6
    assert counter.get_total_flops() / 2 < 45e9


def test_the_dense_form_is_the_grouped_convolution():
    layer, features = PerSequenceConvolution(8, 16, (5, 5, 1), groups=4), torch.randn(1, 8, 9, 9, 3)
    torch.testing.assert_close(layer(features), F.conv3d(features, layer.weight, layer.bias, groups=4))


def test_inception_keeps_the_sequences_apart():
    block, image = MultiViewInception(4, 8, VIEWS, 1, "instance"), torch.randn(1, 4, 8, 8, 8)
    other = image.clone()
    other[:, 2] = torch.randn(8, 8, 8)
    assert (block(image) != block(other)).flatten(2).any(2)[0].nonzero().flatten().tolist() == [4, 5]


def test_windows_give_what_one_pass_gives_where_context_does_not_matter():
    network, image = torch.nn.Conv3d(4, 3, 1), torch.randn(1, 4, 21, 30, 9)
    windowed = WindowedMember(network, window=(8, 16, 16), multiple=4)
    torch.testing.assert_close(windowed(image), network(image).sigmoid())


def test_the_fast_runtime_computes_the_same():
    torch.manual_seed(0)
    cascade = Cascade(*(MultiView(8, ["coronal"], {"width": 8}) for _ in range(3)))
    ensemble = Ensemble([configured("member_3d"), configured("member_2_5d"), cascade])
    networks, image = [n for m in ensemble.members for n in m.trainable_networks()], torch.randn(2, 4, 16, 32, 16) + 1
    with torch.no_grad():
        for network in networks:
            network(image)  # Moves the running statistics.
        fast = optimise_for_inference(deepcopy(ensemble), torch.device("cpu"))
        for plain, folded in zip(networks, (n for m in fast.members for n in m.trainable_networks()), strict=True):
            torch.testing.assert_close(folded(image), plain.eval()(image), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["member_3d", "member_2_5d"])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.01)])
def test_the_fast_form_of_a_compact_member_needs_no_padding(kind, bfloat16, tolerance):
    torch.manual_seed(0)
    network = AUNet(**configured(kind).network.arguments | {"detail_channels": 32})
    member, image = WindowedMember(network, multiple=16).eval(), torch.randn(1, 4, 32, 16, 48)
    torch.nn.init.normal_(member.network.head.logits.weight, std=0.3)  # Subvoxels start alike.
    with torch.no_grad():
        fast = optimise_for_inference(Ensemble([deepcopy(member)]), torch.device("cpu"), bfloat16)
        torch.testing.assert_close(fast(image), member(image), atol=tolerance, rtol=0)
        odd = image[:, :, :19, :9, :42]
        torch.testing.assert_close(fast(odd), member(odd), atol=0.05, rtol=0)


@pytest.mark.parametrize("size", [16, 32, 64])
def test_training_in_bfloat16_gives_every_kernel_its_gradient(size):
    torch.manual_seed(0)
    member, patches, gradients = configured("member_2_5d"), torch.randn(2, 4, size, size, size), []
    kernels = [parameter for parameter in member.parameters() if parameter.ndim == 5]
    for bfloat16 in (False, True):
        logits = place_networks(Ensemble([member]), "cpu", bfloat16)[0].logits(patches, frozen_statistics=True)
        gradients.append(torch.autograd.grad(logits.float().square().mean(), kernels))
    assert logits.dtype == (torch.bfloat16 if size == 64 else torch.float32)
    assert all((plain - fast).norm() < 0.3 * plain.norm() for plain, fast in zip(*gradients, strict=True))
