"""Training batches and validation cases. Both take the ``{"study", "left_out_by"}`` list of ``assign_folds``."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from monai.transforms import Compose
from torch.utils.data import Dataset, Sampler

from custom_nets.options import count
from custom_nets.training.cache import CaseCache, regions_from_depth
from custom_nets.training.trainees import Trainees

# A core that enhances less than this is rare, and typical of low-grade tumours.
_FAINT_ENHANCEMENT = 0.15


class PatchBatches(Dataset):
    """Item ``n`` is the batch of training step ``n``. The networks take turns, each on its own member's cases.

    A batch depends on the seed, the step and the process's rank alone, so a resumed run goes on exactly as the
    uninterrupted one would, whatever the number of workers.

    Args:
        sampler: cuts a patch from a case, for one of the networks.
        transform: augments the patch's intensities.
        low_grade_weight: how many times as often a case with a hardly enhancing core is drawn.
    """

    def __init__(
        self,
        data: Sequence[dict[str, Any]],
        cache: CaseCache,
        trainees: Trainees,
        sampler: Callable,
        transform: Compose,
        batch_size: int,
        low_grade_weight: float,
        seed: int,
    ) -> None:
        self.cases = cache.prepare([item["study"] for item in data])
        self.sampler, self.transform, self.batch_size = sampler, transform, count(batch_size, "--batch_size")
        self.seed, self.rank = count(seed, "--seed", 0), idist.get_rank()
        weights = np.array([low_grade_weight if c.enhancing_share < _FAINT_ENHANCEMENT else 1.0 for c in self.cases])
        own = np.array([[member not in item["left_out_by"] for item in data] for member, _ in trainees.places])
        self.chances = own * weights / (own * weights).sum(axis=1, keepdims=True)
        self.places = trainees.places

    def __getitem__(self, step: int) -> dict[str, Any]:
        random = np.random.RandomState([self.seed, self.rank, step])
        turn = step % len(self.places)
        self.transform.set_random_state(seed=int(random.randint(2**31 - 1)))
        drawn = random.choice(len(self.cases), self.batch_size, p=self.chances[turn])
        patches = [self.transform(self.sampler(self.cases[index], self.places[turn][1], random)) for index in drawn]
        batch = {key: torch.stack([patch[key] for patch in patches]) for key in ("image", "label")}
        return {**{key: tensor.as_subclass(torch.Tensor) for key, tensor in batch.items()}, "turn": turn}


class Steps(Sampler[int]):
    """Step numbers without end. Resuming moves ``first``."""

    first = 0

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self.first)


class HeldOutCases(Dataset):
    """Each case that some member leaves out, whole, as a batch of one."""

    def __init__(self, data: Sequence[dict[str, Any]], cache: CaseCache) -> None:
        cases = cache.prepare([item["study"] for item in data])
        self.items = [
            (case, item["left_out_by"]) for case, item in zip(cases, data, strict=True) if item["left_out_by"]
        ]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        case, members = self.items[index]
        volumes = torch.from_numpy(np.array(case.volumes()))
        return {"image": volumes[None, :-1].float(), "label": regions_from_depth(volumes[-1]), "members": members}
