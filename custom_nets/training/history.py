"""A run's curves: one row for each epoch and member."""

import logging
import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events

from custom_nets.core.errors import InputError
from custom_nets.core.labels import REGIONS
from custom_nets.core.tables import as_csv
from custom_nets.core.writing import write_text
from custom_nets.training.validation import HeldOutDice

logger = logging.getLogger(__name__)
_DICE = [f"dice_{region}" for region in REGIONS]


class History:
    """Follows the trainer, and stops the run at a loss that is not finite."""

    def __init__(self, held_out: HeldOutDice) -> None:
        self.held_out = held_out
        self.rows: list[dict[str, Any]] = []
        self._losses: dict[int, list[float]] = defaultdict(list)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._add_epoch)

    def scores(self, member: int) -> list[float]:
        """The member's validation Dice at each epoch, averaged over the regions. Empty if it leaves nothing out."""
        rows = [row for row in self.rows if row["member"] == member and _DICE[0] in row]
        return [fmean(row[key] for key in _DICE if key in row) for row in rows]

    def is_at_best(self, member: int) -> bool:
        """Whether the member was validated in the last epoch, and did no worse than in any other."""
        last, scores = [row for row in self.rows if row["member"] == member][-1], self.scores(member)
        return _DICE[0] in last and scores[-1] == max(scores)

    def write_csv(self, path: Path) -> None:
        write_text(path, as_csv(self.rows, ["epoch", "member", "learning_rate", "loss", *_DICE]))

    def _add_step(self, engine: Any) -> None:
        loss, member = engine.state.output["loss"], engine.state.output["member"]
        if not math.isfinite(loss):
            raise InputError(
                f"the loss of member {member} is {loss} at step {engine.state.iteration}; "
                "start a new run with a lower --learning_rate"
            )
        self._losses[member].append(loss)

    def _add_epoch(self, engine: Any) -> None:
        for member, losses in sorted(self._losses.items()):
            row = {"epoch": engine.state.epoch, "member": member, "loss": fmean(losses)}
            row["learning_rate"] = engine.optimizer.param_groups[member]["lr"]
            row |= {f"dice_{region}": score for region, score in self.held_out.scores.pop(member, {}).items()}
            self.rows.append(row)
            figures = ", ".join(f"{key} {row[key]:.3f}" for key in ("loss", *_DICE) if key in row)
            logger.info("epoch %d of %d, member %d: %s", engine.state.epoch, engine.state.max_epochs, member, figures)
        self._losses.clear()
