"""The authors' cascade, with running statistics.

They normalised with each test batch's own statistics, which ties the result to their overlapping slabs. Fixed
statistics let a whole volume through at once. Ours were estimated by ``tools/fit_cascade_statistics.py``.
"""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor, nn
from tqdm import trange

from custom_nets.errors import InputError
from custom_nets.importing.checkpoints import STAGE_NAMES, load_checkpoint
from custom_nets.networks import Cascade, Ensemble, MultiView
from custom_nets.networks.multi_view import VIEW_ORDERS
from custom_nets.studies.discovery import find_studies
from custom_nets.training.cache import CaseCache
from custom_nets.training.cascade_patches import CascadePatchSampler
from custom_nets.training.datasets import PatchBatches
from custom_nets.training.folds import FoldedStudy
from custom_nets.training.trainees import Trainees
from custom_nets.transforms.augmentation import FillBackgroundd
from custom_nets.transforms.model_grid import CheckScand, ReadScand, ToModelGridd

STATISTICS_FILE = Path(__file__).with_name("cascade_statistics.npz")
_MOST_CASES = 32
_BATCHES = 5


def imported_cascade(folder: Path, views: Sequence[str] | None = None, cases: str | None = None) -> Ensemble:
    """With labelled ``cases`` the statistics are estimated on those; without, they are the ones that we ship."""
    views = views or list(VIEW_ORDERS)
    cascade = Cascade(MultiView(144, views), MultiView(96, views), MultiView(64, views, {"downsamples_twice": False}))
    for name, stage in zip(STAGE_NAMES, cascade.stages(), strict=True):
        for view, net in zip(stage.views, stage.view_nets(), strict=True):
            load_checkpoint(net.network, folder, name, view)
    ensemble = Ensemble([cascade])
    ensemble.training_record = {"runs": [{"imported": "github.com/taigw/brats17"}]}
    if cases is not None:
        _estimate_statistics(ensemble, cases)
        return ensemble.eval()
    with np.load(STATISTICS_FILE) as shipped:
        for digest, buffers in statistics(cascade).items():
            if digest not in shipped:
                raise InputError(f"the checkpoints in {folder} are not the public ones; give labelled --cases too")
            values = torch.from_numpy(shipped[digest]).split(list(map(len, buffers)))
            for buffer, value in zip(buffers, values, strict=True):
                buffer.copy_(value)
    return ensemble.eval()


def statistics(cascade: Cascade) -> dict[str, list[Tensor]]:
    """Each network's running means and variances, by a digest of its parameters."""

    def digest(network: nn.Module) -> str:
        return hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in network.parameters())).hexdigest()[:16]

    networks = cascade.trainable_networks()
    return {digest(net): [buffer for name, buffer in net.named_buffers() if "running" in name] for net in networks}


@torch.no_grad()
def _estimate_statistics(ensemble: Ensemble, cases: str) -> None:
    """The mean over a few batches like those of the authors' training."""
    studies, trainees = find_studies(cases), Trainees(ensemble, torch.device("cpu")).train()
    for module in ensemble.modules():
        if isinstance(module, nn.BatchNorm3d):
            module.momentum = None
    with tempfile.TemporaryDirectory() as folder:
        batches = PatchBatches(
            map(FoldedStudy, studies[:: -(-len(studies) // _MOST_CASES)]),
            CaseCache(Path(folder), Compose([ReadScand(), CheckScand()]), ToModelGridd(), None),
            trainees,
            CascadePatchSampler(ensemble, slices=19, warp_share=0, low_grade_weight=3, augmentation={}),
            Compose([FillBackgroundd(noise=1)]),
            batch_size=5,
            seed=0,
        )
        for step in trange(_BATCHES * len(trainees.places), desc="Estimating statistics", leave=False, disable=None):
            batch = batches[step]
            trainees(batch["image"], batch["turn"])
