"""Each member's Dice on the cases that it leaves out."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor
from torch.utils.data import Dataset

from custom_nets.core.labels import REGIONS
from custom_nets.core.overlap import dice
from custom_nets.inference.devices import gather, own_share
from custom_nets.networks import Ensemble
from custom_nets.training.cache import CaseCache, regions_from_depth
from custom_nets.training.folds import assign_folds


class HeldOutCases(Dataset):
    """This process's share of the cases that some member leaves out. Each is whole, as a batch of one.

    Args:
        keep, selection: the run's. Unless they choose by validation, patients that the starting weights learned
            from are skipped, since no run can hold those out.
    """

    def __init__(
        self,
        data: Iterable[Any],
        training_data: Iterable[Any],
        cache: CaseCache,
        ensemble: Ensemble,
        keep: str,
        selection: Any,
    ) -> None:
        learned = ensemble.training_record.get("patients", []) if keep == "last" and not selection else []
        # Told to use the bundle's own split, MONAI Label leaves both lists the same.
        items = [
            item
            for item in assign_folds(data, validation=data != training_data)
            if item.study.patient_digest not in learned
        ]
        members = {item.study.case: list(filter(item.left_out_by, range(len(ensemble.members)))) for item in items}
        cases = [
            (case, members[case.study.case])
            for case in cache.prepare([i.study for i in items if members[i.study.case]])
        ]
        # A process without a case would not run its evaluator, and the others would wait for it.
        self.cases = own_share(cases) or cases[:1]

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> dict[str, Any]:
        case, members = self.cases[index]
        volumes = case.volumes()
        label = regions_from_depth(volumes[-1])[: len(case.regions)]
        return {"image": volumes[None, :-1].float(), "label": label, "members": members, "case": case.study.case}


def predict_by_member(image: Tensor, ensemble: Ensemble, members: Sequence[int]) -> dict[int, Tensor]:
    """The validation inferer: each of the ``members``' boolean regions (3, x, y, z)."""
    brain, chosen = image[0].abs().sum(0).cpu() > 0, {index: ensemble.members[index] for index in members}
    return {i: (each(image.to(next(each.parameters()).device))[0].cpu() > 0.5) & brain for i, each in chosen.items()}


class HeldOutDice:
    """A handler for the validation engine. ``scores`` has each member's mean Dice in each region that cases label."""

    def __init__(self) -> None:
        self.scores: dict[int, dict[str, float]] = defaultdict(dict)
        self._cases: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_case)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)

    def _add_case(self, engine: Any) -> None:
        output, case = engine.state.output, engine.state.batch["case"]
        for member, predicted in output["pred"].items():
            for region, found, truth in zip(REGIONS, predicted.numpy(), output["label"].cpu().numpy(), strict=False):
                self._cases[member, region][case] = dice(found, truth)

    def _summarise(self, engine: Engine) -> None:
        shares = gather(self._cases)
        for member, region in sorted({key for share in shares for key in share}):
            score = fmean(ChainMap(*(share[member, region] for share in shares)).values())
            self.scores[member][region] = engine.state.metrics[f"member_{member}/dice_{region}"] = score
        self._cases.clear()
