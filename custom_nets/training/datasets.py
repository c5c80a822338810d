"""Training batches, from :class:`Folds` or from the list that MONAI Label gives."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor
from torch.utils.data import Dataset

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import ET, REGION_NAMES, REGIONS, WT
from custom_nets.core.options import count
from custom_nets.core.sequences import SEQUENCES
from custom_nets.networks.member import Member
from custom_nets.training.augmentation.base import gaussian_noise
from custom_nets.training.cache import CaseCache, ResidentCase
from custom_nets.training.folds import assign_folds
from custom_nets.training.member_network import MemberNetwork
from custom_nets.training.patches import Patch, PatchSampler

logger = logging.getLogger(__name__)
_MOST_DRAWS = 100
# The rest of a GPU's memory is for the networks.
_MEMORY_SHARE = 0.25
_T1C = SEQUENCES.index("T1c")


class PatchBatches(Dataset):
    """Item ``n`` is the batch of training step ``n``, for one of the ``networks`` in rotation.

    A batch depends on the seed, the step and the process's rank alone, so a resumed run goes on exactly as the
    uninterrupted one would, whatever the number of workers.

    Args:
        sampler: cuts a patch from a case.
        transform: augments the patch.
        background_noise: the deviation of what fills the background, for networks that get noise there at inference.
    """

    def __init__(
        self,
        data: Iterable[Any],
        cache: CaseCache,
        networks: Sequence[MemberNetwork],
        sampler: PatchSampler,
        transform: Compose,
        batch_size: int,
        seed: int,
        background_noise: float = 0.0,
    ) -> None:
        items = assign_folds(data)
        self.cases = cache.prepare([item.study for item in items])
        self.sampler, self.transform, self.batch_size = sampler, transform, count(batch_size, "--batch_size")
        self.seed, self.rank, self.background_noise = count(seed, "--seed", 0), idist.get_rank(), background_noise
        self.folds = [[item.first_member, item.folds] for item in items]
        self.indices = [(each.member_index, each.network_index) for each in networks]
        self.weights = [
            np.array(
                [
                    sampler.weight(case, network) * (not item.left_out_by(member))
                    for case, item in zip(self.cases, items, strict=True)
                ]
            )
            for member, network in self.indices
        ]

    def fits_on(self, gpu: torch.device) -> bool:
        free_bytes, _ = torch.cuda.mem_get_info(gpu)
        return sum(case.file.stat().st_size for case in self.cases) < _MEMORY_SHARE * free_bytes

    def move_to(self, device: torch.device) -> None:
        self.cases = [ResidentCase(case, device) for case in self.cases]

    def labelled_regions(self) -> tuple[str, ...]:
        """Those that some tumour is labelled with. A healthy brain teaches none."""
        return max((case.regions for case in self.cases if case.sizes[WT]), key=len, default=())

    def check(self, members: Sequence[Member]) -> None:
        """Refuses what the members cannot learn from, and reports what no case would teach them."""
        for member in members:
            multiple, size = getattr(member, "multiple", 1), self.sampler.size.tolist()
            if len(size) != 3 or any(length % multiple for length in size):
                raise InputError(f"--patch_size is {size}; give three multiples of {multiple}")
            remedy = f"these members need {','.join(member.sequences)}; leave the case out, or set a sequence_dropout"
            raise_all(str(case.study.error(remedy)) for case in self.cases if not member.accepts(case.study.images))
        for (index, _), weights in zip(self.indices, self.weights, strict=True):
            if not any(weight and case.sizes[WT] for weight, case in zip(weights, self.cases, strict=True)):
                raise InputError(f"member {index} has no labelled tumour to learn from; add labelled cases")
        for index, region in enumerate(REGIONS):
            if region not in self.labelled_regions():
                logger.warning(
                    "no case tells where the %s is, so the new weights will not measure it", REGION_NAMES[region]
                )
            elif not any(case.sizes[index] for case in self.cases if region in case.regions):
                logger.warning(
                    "no case has any %s, so the members will learn to find none; check --label_scheme",
                    REGION_NAMES[region],
                )

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        random = np.random.RandomState([self.seed, self.rank, step])
        (member, network), weights = self.indices[step % len(self.indices)], self.weights[step % len(self.indices)]
        self.transform.set_random_state(seed=int(random.randint(2**31 - 1)))
        for _ in range(_MOST_DRAWS):
            drawn = random.choice(len(self.cases), self.batch_size, p=weights / weights.sum())
            patches = [self.sampler(self.cases[index], network, random) for index in drawn]
            if self.sampler.suffices(torch.stack([patch["label"] for patch in patches])):
                break
        finished = [self._finish(self.transform({**patch, "member": member}), random) for patch in patches]
        return {key: torch.stack([each[key] for each in finished]) for key in finished[0]}

    def _finish(self, patch: Patch, random: np.random.RandomState) -> dict[str, Tensor]:
        """After all the augmentations, so that none can turn what was not scanned into signal or into a lesson."""
        image, scanned = patch["image"].mul_(patch["scanned"]), patch["scanned"]
        if self.background_noise:
            image.add_(gaussian_noise(image.shape, random, image.device).mul_(~scanned), alpha=self.background_noise)
        if "unknown" not in patch:
            return {"image": image, "label": patch["label"]}
        patch["unknown"][ET] |= (patch["label"][WT] > 0) & ~scanned[_T1C]
        return {"image": image, "label": patch["label"], "unknown": patch["unknown"]}


def steps_for_one_pass(dataset: PatchBatches, share: float) -> int:
    """One step for each case that a member learns from, if that is this ``share`` of them."""
    return max(round(share * len(dataset.cases)), 1)
