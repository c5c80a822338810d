"""What changes as a run goes on. It follows from the trainer's step and the history, so resuming needs no state."""

from ignite.engine import Engine, Events
from torch.optim import Optimizer

from custom_nets.options import amount
from custom_nets.training.history import History
from custom_nets.training.trainees import Trainees


class WarmupThenDecay:
    """Rises for ``warmup_steps`` of each network, holds, then falls linearly to zero over the last ``decay_share``."""

    def __init__(self, optimizer: Optimizer, networks: int, warmup_steps: int, decay_share: float) -> None:
        self.optimizer, self.networks = optimizer, networks
        self.warmup_steps, self.decay_share = warmup_steps, decay_share

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        state = engine.state
        step = (state.iteration - 1) // self.networks
        steps = (state.max_epochs or 1) * (state.epoch_length or 1) // self.networks
        share = min((step + 1) / self.warmup_steps, 1.0, (1 - step / steps) / (self.decay_share or 1e-12))
        for group in self.optimizer.param_groups:
            group["lr"] = self.optimizer.defaults["lr"] * share


class ReduceOnPlateau:
    """Multiplies a member's rate by ``factor`` when its validation Dice has not risen for ``patience`` epochs."""

    def __init__(self, optimizer: Optimizer, history: History, patience: int, factor: float) -> None:
        self.optimizer, self.history, self.patience, self.factor = optimizer, history, patience, factor

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        for member, group in enumerate(self.optimizer.param_groups):
            group["lr"], best, waited = self.optimizer.defaults["lr"], -1.0, 0
            for score in self.history.scores(member):
                best, waited = max(best, score), 0 if score > best else waited + 1
                if waited == self.patience:
                    group["lr"], waited = group["lr"] * self.factor, 0


class FreezeStatistics:
    """For the last ``share`` of the run, batch normalisation uses its running statistics, as it does at inference.

    Otherwise a network leans on the statistics of each few patches, which a whole brain does not have.
    """

    def __init__(self, trainees: Trainees, share: float) -> None:
        self.trainees, self.share = trainees, amount(share, "--frozen_share")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self)

    def __call__(self, engine: Engine) -> None:
        steps = (engine.state.max_epochs or 1) * (engine.state.epoch_length or 1)
        self.trainees.frozen_statistics = engine.state.iteration > (1 - self.share) * steps
