import pytest
import torch

import custom_nets
from custom_nets.networks import AUNet
from custom_nets.training.cuda_graphs import Replayed
from tests.support import TINY, read_csv

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_a_replayed_step_follows_new_patches_and_new_weights():
    network = AUNet(widths=(8, 16), encoder_blocks=(1, 1), decoder_blocks=(1,)).cuda()

    def step(patches):
        loss = network(patches).square().mean()
        return [loss.detach(), *torch.autograd.grad(loss, [network.head.logits.weight])]

    replayed = Replayed(step, torch.device("cuda", 0))
    for _ in range(3):
        patches = torch.randn(2, 4, 16, 16, 16, device="cuda")
        torch.testing.assert_close(replayed(patches), step(patches), atol=1e-2, rtol=1e-2)
        network.head.logits.bias.data += 1


@pytest.mark.parametrize("workers", ["auto", 1], ids=["patches on the GPU", "patches on the CPU"])
def test_a_run_learns_on_the_gpu(cohort, tmp_path, workers):
    options = {"steps_per_epoch": 70, "learning_rate": 0.04, "device": "cuda", "workers": workers}
    custom_nets.train(cohort, tmp_path, overlays=[TINY], **options)
    assert all(float(row["dice_WT"]) > 0.8 for row in read_csv(tmp_path / "curves.csv")[2:])
