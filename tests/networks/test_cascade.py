import numpy as np
import pytest
import torch

from custom_nets.core.sequences import SEQUENCES
from custom_nets.networks import Cascade, Ensemble, MultiView
from custom_nets.networks.cascade.anisotropic import AnisotropicNet
from custom_nets.networks.cascade.multi_view import CASCADE_SEQUENCES, VIEW_ORDERS, ViewNet


def test_the_papers_parameter_counts():
    counts = [sum(p.numel() for p in AnisotropicNet(twice).parameters()) for twice in (True, False)]
    assert counts == [214_470, 204_396]


@pytest.mark.parametrize("twice", [True, False])
@pytest.mark.parametrize("most_voxels", [1, 10**9], ids=["streamed", "at once"])
def test_inference_normalises_by_the_volumes_own_statistics(twice, most_voxels, monkeypatch):
    monkeypatch.setattr("custom_nets.networks.cascade.anisotropic._MOST_VOXELS_AT_ONCE", most_voxels)
    torch.manual_seed(0)
    network, image = AnisotropicNet(twice, width=8), torch.randn(1, 4, 19, 192, 32)
    for volume in (image, image * 5 + 3):
        exact, sampled = network.train()(volume), network.eval()(volume)
        assert sampled.shape == (1, 2, 11, 192, 32)
        assert (sampled - exact).std() < 0.3 * exact.std()


@pytest.mark.parametrize("view", VIEW_ORDERS)
def test_a_view_sees_the_authors_arrays_and_answers_in_ras(view):
    class Echo(torch.nn.Module):
        def forward(self, image):
            self.seen = image
            return image

    image, echo = torch.randn(1, 1, 3, 4, 5), Echo()
    torch.testing.assert_close(ViewNet(view, echo)(image), image)
    zyx = image[0, 0].numpy()[::-1, ::-1].T
    expected = {"axial": zyx, "sagittal": zyx.transpose(2, 0, 1), "coronal": zyx.transpose(1, 0, 2)}[view]
    np.testing.assert_array_equal(echo.seen[0, 0], expected)


class Oracle(MultiView):
    """Finds whatever is bright in one sequence, and notes the size of its box."""

    def __init__(self, sequence):
        super().__init__(4, [])
        self.channel = CASCADE_SEQUENCES.index(sequence)

    def forward(self, volume):
        self.box = tuple(volume.shape[1:])
        found = (volume[self.channel] > 1) * 0.98 + 0.01
        return torch.stack([1 - found, found])


def cascade_of(whole=(), core=(), enhancing=()):
    """The regions found, the regions drawn, and the cascade."""
    drawn, image = torch.zeros(3, 60, 60, 40, dtype=torch.bool), torch.full((1, 4, 60, 60, 40), 0.5)
    for region, (boxes, sequence) in enumerate(zip((whole, core, enhancing), ("FLAIR", "T2", "T1c"), strict=True)):
        for box in boxes:
            drawn[region][box] = True
        image[0, SEQUENCES.index(sequence)][drawn[region]] = 2
    cascade = Cascade(Oracle("FLAIR"), Oracle("T2"), Oracle("T1c"))
    return cascade(image)[0] > 0.5, drawn, cascade


S = np.s_
LESION, CORE, RIM = S[10:30, 10:30, 10:30], S[14:24, 14:24, 14:24], S[14:18, 14:24, 14:24]


@pytest.mark.parametrize(
    "regions",
    [
        ([], [], []),
        ([LESION], [], []),
        ([LESION], [CORE], [RIM]),
        ([S[:15, 45:, :15]], [S[:8, 52:, :8]], [S[:4, 52:, :8]]),
        ([LESION, S[40:55, 40:55, 5:20]], [CORE, S[44:52, 44:52, 8:16]], [RIM, S[44:46, 44:52, 8:16]]),
    ],
    ids=["no tumour", "no core", "nested", "at the edge", "two lesions"],
)
def test_the_cascade_finds_what_its_networks_find(regions):
    found, drawn, _ = cascade_of(*regions)
    assert torch.equal(found, drawn)


def test_each_stage_sees_only_the_box_before_it():
    found, _, cascade = cascade_of([LESION], [CORE, S[50:55, 50:55, 30:35]], [RIM])
    assert (cascade.core.box, cascade.enhancing.box) == ((30, 30, 30), (20, 20, 20))
    assert not found[:, 45:].any()


def test_the_authors_clean_up():
    found, _, _ = cascade_of([LESION, S[50:55, 50:55, 30:35]], [CORE], [S[15:18, 15:18, 15:18]])
    assert found.sum((1, 2, 3)).tolist() == [8000, 1000, 0]


def test_export_is_refused_clearly():
    ensemble = Ensemble([Cascade(*(MultiView(8, ["axial"], {"width": 8}) for _ in range(3)))]).eval()
    with pytest.raises(NotImplementedError, match="cannot be exported"):
        torch.jit.script(ensemble)
    with pytest.raises(NotImplementedError, match="cannot be exported"):
        torch.jit.trace(ensemble, torch.randn(1, 4, 8, 8, 8))
