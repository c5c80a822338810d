"""Training batches and validation cases, from :class:`Folds` or from the lists that MONAI Label gives."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from monai.transforms import Compose
from torch.utils.data import DataLoader, Dataset, Sampler

from custom_nets.ahead import one_ahead
from custom_nets.errors import InputError
from custom_nets.options import count
from custom_nets.training.cache import CaseCache, regions_from_depth
from custom_nets.training.folds import folded, patient_digest
from custom_nets.training.patches import PatchSampler
from custom_nets.training.trainees import Trainees

_MOST_DRAWS = 100


class PatchBatches(Dataset):
    """Item ``n`` is the batch of training step ``n``. The networks take turns, each on its own member's cases.

    A batch depends on the seed, the step and the process's rank alone, so a resumed run goes on exactly as the
    uninterrupted one would, whatever the number of workers.

    Args:
        sampler: cuts a patch from a case, for one of the networks.
        transform: augments the patch's intensities.
    """

    def __init__(
        self,
        data: Iterable[Any],
        cache: CaseCache,
        trainees: Trainees,
        sampler: PatchSampler,
        transform: Compose,
        batch_size: int,
        seed: int,
    ) -> None:
        items, self.places = folded(data), trainees.places
        self.cases = cache.prepare([item.study for item in items])
        self.sampler, self.transform, self.batch_size = sampler, transform, count(batch_size, "--batch_size")
        self.seed, self.rank = count(seed, "--seed", 0), idist.get_rank()
        self.folds = [[item.first_member, item.folds] for item in items]
        self.weights = []
        for member, network in self.places:
            own = [not item.left_out_by(member) for item in items]
            self.weights.append(np.array([sampler.weight(case, network) for case in self.cases]) * own)

    def check(self) -> None:
        for (member, _), weights in zip(self.places, self.weights, strict=True):
            if not weights.any():
                raise InputError(f"member {member} has no labelled tumour to learn from; add labelled cases")

    def __getitem__(self, step: int) -> dict[str, Any]:
        random = np.random.RandomState([self.seed, self.rank, step])
        turn = step % len(self.places)
        self.transform.set_random_state(seed=int(random.randint(2**31 - 1)))
        for _ in range(_MOST_DRAWS):
            drawn = random.choice(len(self.cases), self.batch_size, p=self.weights[turn] / self.weights[turn].sum())
            patches = [self.sampler(self.cases[index], self.places[turn][1], random) for index in drawn]
            if self.sampler.suffices(labels := torch.stack([patch["label"] for patch in patches])):
                break
        images = torch.stack([self.transform(patch)["image"] for patch in patches])
        return {"image": images, "label": labels, "turn": turn}


class Steps(Sampler[int]):
    """Step numbers without end. Resuming moves ``first``."""

    first = 0

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self.first)


class EndlessLoader(DataLoader):
    """Fetches the next batch in a thread. On a CPU that beats a worker process, which must copy it to shared memory."""

    def __iter__(self) -> Iterator[dict[str, Any]]:  # type: ignore[override]
        return (batch.result() for batch in one_ahead(next, itertools.repeat(super().__iter__())))


class HeldOutCases(Dataset):
    """Each case that some member leaves out, whole, as a batch of one.

    Args:
        learned: the digests of patients from whom the starting weights learned. No run can hold those out.
    """

    def __init__(
        self,
        data: Iterable[Any],
        training_data: Iterable[Any],
        cache: CaseCache,
        members: int,
        learned: Collection[str] = (),
    ) -> None:
        # Told to use the bundle's own split, MONAI Label leaves both lists the same.
        items = folded(data, validation=data != training_data)
        items = [item for item in items if patient_digest(item.study) not in learned]
        leaving = [(item.study, those) for item in items if (those := list(filter(item.left_out_by, range(members))))]
        cases = cache.prepare([study for study, _ in leaving])
        self.items = [(case, those) for case, (_, those) in zip(cases, leaving, strict=True)]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        case, members = self.items[index]
        volumes = torch.from_numpy(np.array(case.volumes()))
        return {"image": volumes[None, :-1].float(), "label": regions_from_depth(volumes[-1]), "members": members}
