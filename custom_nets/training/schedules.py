"""Learning rates. Each follows from the trainer's step or history, so unlike Ignite's they resume without state."""

from typing import Any

from ignite.engine import Engine, Events

from custom_nets.core.options import amount
from custom_nets.training.history import History


class WarmupThenDecay:
    """Rises for ``warmup_steps`` of each network, holds, then falls linearly to zero over the last ``decay_share``."""

    def __init__(self, warmup_steps: int, decay_share: float) -> None:
        self.warmup_steps, self.decay_share = warmup_steps, amount(decay_share, "--decay_share")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self)

    def __call__(self, engine: Any) -> None:
        state, networks = engine.state, len(engine.networks)
        step, steps = (state.iteration - 1) // networks, state.max_epochs * state.epoch_length // networks
        share = min((step + 1) / self.warmup_steps, 1.0, (1 - step / steps) / (self.decay_share or 1e-12))
        for group in engine.optimizer.param_groups:
            group["lr"] = engine.optimizer.defaults["lr"] * share


class ReduceOnPlateau:
    """Multiplies a member's rate by ``factor`` when its validation Dice has not risen for ``patience`` epochs."""

    def __init__(self, history: History, patience: int, factor: float) -> None:
        self.history, self.patience, self.factor = history, patience, factor

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Any) -> None:
        for member, group in enumerate(engine.optimizer.param_groups):
            group["lr"], best, waited = engine.optimizer.defaults["lr"], -1.0, 0
            for score in self.history.scores(member):
                best, waited = max(best, score), 0 if score > best else waited + 1
                if waited == self.patience:
                    group["lr"], waited = group["lr"] * self.factor, 0
