"""Each member's Dice on the cases that it leaves out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from torch import Tensor

from custom_nets.metrics.overlap import dice
from custom_nets.networks import Ensemble
from custom_nets.studies.labels import REGIONS


def predict_by_member(image: Tensor, ensemble: Ensemble, members: Sequence[int]) -> dict[int, Tensor]:
    """The validation inferer: each of the ``members``' boolean regions (3, x, y, z)."""
    brain = image[0].abs().sum(0) > 0
    return {member: (ensemble.members[member](image)[0] > 0.5) & brain for member in members}


class HeldOutDice:
    """A handler for the validation engine. ``scores`` maps each validated member to its mean Dice per region."""

    def __init__(self) -> None:
        self.scores: dict[int, list[float]] = {}
        self._cases: dict[int, list[list[float]]] = defaultdict(list)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_case)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)

    def _add_case(self, engine: Engine) -> None:
        output: dict = engine.state.output  # type: ignore[assignment]
        truth = output["label"].cpu().numpy()
        for member, regions in output["pred"].items():
            self._cases[member].append(list(map(dice, regions.cpu().numpy(), truth)))

    def _summarise(self, engine: Engine) -> None:
        for member, cases in sorted(self._cases.items()):
            # Every process must act on the same scores, though their running statistics differ a little.
            self.scores[member] = cast(Tensor, idist.broadcast(torch.tensor(cases).mean(0))).tolist()
            for region, score in zip(REGIONS, self.scores[member], strict=True):
                engine.state.metrics[f"member_{member}/dice_{region}"] = score
        self._cases.clear()
