"""A progress bar."""

from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events
from tqdm import tqdm


class Progress:
    """One bar for each epoch, on the first process only. Ignite's own redraws at every step, which floods a log."""

    def __init__(self, description: str, unit: str) -> None:
        self.description, self.unit = description, unit

    def attach(self, engine: Engine) -> None:
        if idist.get_rank() == 0:
            engine.add_event_handler(Events.EPOCH_STARTED, self._open)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)

    def _open(self, engine: Any) -> None:
        self.bar = tqdm(
            desc=self.description, total=engine.state.epoch_length, unit=self.unit, leave=False, mininterval=1
        )

    def _advance(self, engine: Any) -> None:
        self.bar.update()
        if engine.state.iteration % engine.state.epoch_length == 0:
            self.bar.close()
