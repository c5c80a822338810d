"""The run folder: the assembled ensemble, the curves, and a checkpoint from which the same command resumes."""

import json
import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, cast

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events

from custom_nets.core.errors import InputError
from custom_nets.core.options import choice
from custom_nets.core.version import __version__
from custom_nets.core.writing import replacing, write_text
from custom_nets.networks import Ensemble, save_ensemble
from custom_nets.networks.description import agrees, describe
from custom_nets.networks.weights import WEIGHTS_NAME
from custom_nets.training.checkpoint import CHECKPOINT_FORMAT, CHECKPOINT_NAME, read_checkpoint
from custom_nets.training.datasets import PatchBatches
from custom_nets.training.history import History
from custom_nets.training.job import TrainingJob
from custom_nets.training.stored_config import RunConfig

logger = logging.getLogger(__name__)


class RunFolder:
    """A handler for the trainer, to be attached after validation. It resumes at the start and saves after each epoch.

    Args:
        thresholds: post-processing for the new weights, where it differs from that of the starting weights.
        keep: ``"last"`` or ``"best"``: which epoch of each member goes into the ensemble.
        selection: ``{"among": member indices, "best": n}`` for each group of members, to assemble only the best.
    """

    def __init__(
        self,
        job: TrainingJob,
        ensemble: Ensemble,
        dataset: PatchBatches,
        history: History,
        config: RunConfig,
        thresholds: Mapping[str, Any],
        keep: str = "last",
        selection: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.job, self.folder = job, cast(Path, job.folder)
        self.ensemble, self.history, self.selection = ensemble, history, selection
        self.keeps_best = choice({"last": False, "best": True}, keep, "--keep")
        self.dataset, self.cases, self.config, self.thresholds = dataset, dataset.cases, config, thresholds
        self.best: dict[int, dict[str, torch.Tensor]] = {}
        self.identity = {
            "set of cases": [case.digest for case in self.cases],
            "number of processes": idist.get_world_size(),
            "split into folds": dataset.folds,
            "set of members": [describe(member) for member in ensemble.members],
            "starting point": [source["sha256"] for source in ensemble.sources],
        }

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT_NAME

    def attach(self, engine: Engine) -> None:
        self.history.attach(engine)
        self.job.attach(engine)
        engine.add_event_handler(Events.STARTED, self._start)
        if idist.get_rank() == 0:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            engine.add_event_handler(Events.COMPLETED, lambda: logger.info("weights: %s", self.folder / WEIGHTS_NAME))

    def _start(self, engine: Any) -> None:
        self.dataset.check(self.ensemble.member_list())
        if self.checkpoint.exists():
            self._resume(engine, read_checkpoint(self.checkpoint))
        elif (self.folder / WEIGHTS_NAME).exists():
            raise InputError(f"{self.folder} holds weights but no run to resume; choose another --output_dir")
        elif idist.get_rank() == 0:
            self._write_checkpoint(engine)

    def _resume(self, engine: Any, stored: dict[str, Any]) -> None:
        changed = [name for name, own in self.identity.items() if not agrees(stored["identity"].get(name, own), own)]
        if changed := self.config.differences(stored) or changed:
            if stored["epoch"] == 0:
                return
            raise InputError(
                f"the run in {self.folder} has another {' and '.join(changed)}; "
                "repeat its command to resume it, or choose another --output_dir"
            )
        self.ensemble.load_state_dict(stored["ensemble"])
        engine.optimizer.load_state_dict(stored["optimizer"])
        torch.set_rng_state(stored["random_state"])
        self.history.rows, self.best = stored["history"], stored["best"]
        engine.state.epoch = stored["epoch"]
        engine.state.iteration = stored["epoch"] * engine.state.epoch_length
        logger.info("resuming after epoch %d of %d", stored["epoch"], engine.state.max_epochs)

    def _save(self, engine: Any) -> None:
        for index, member in enumerate(self.ensemble.members):
            if self.keeps_best and self.history.is_at_best(index):
                self.best[index] = deepcopy(member.state_dict())
        save_ensemble(self._assemble(engine), self.folder / WEIGHTS_NAME, round_kernels=True)
        self.history.write_csv(self.folder / "curves.csv")
        # Last: if the process dies before this, the epoch is repeated and the other files with it.
        self._write_checkpoint(engine)

    def _write_checkpoint(self, engine: Any) -> None:
        checkpoint = {
            "format": CHECKPOINT_FORMAT,
            "identity": self.identity,
            "epoch": engine.state.epoch,
            "ensemble": self.ensemble.state_dict(),
            "optimizer": engine.optimizer.state_dict(),
            "config": self.config.state(),
            "random_state": torch.get_rng_state(),
            "history": self.history.rows,
            "best": self.best,
        }
        write_text(self.folder / "config.json", json.dumps(self.config.settings, indent=2) + "\n")
        with replacing(self.checkpoint) as file:
            torch.save(checkpoint, file)

    def _assemble(self, engine: Any) -> Ensemble:
        """A new ensemble, which keeps the starting weights' thresholds but not their calibration."""
        members = deepcopy(self.ensemble.member_list())
        for index, state in self.best.items():
            members[index].load_state_dict(state)
        assembled, before = Ensemble([members[index] for index in self._select()]), self.ensemble.training_record
        run = {"version": __version__, "epoch": engine.state.epoch, "epochs": engine.state.max_epochs}
        assembled.training_record = {
            "runs": [*before.get("runs", []), {**run, "cases": len(self.cases), **self.config.recipe()}],
            "patients": sorted({*before.get("patients", []), *(case.study.patient_digest for case in self.cases)}),
            # Fine-tuning on masks alone makes a network forget the core, so earlier runs do not count.
            "regions": self.dataset.labelled_regions(),
        }
        if thresholds := {**self.ensemble.fitted.get("thresholds", {}), **self.thresholds}:
            assembled.fitted = {"thresholds": thresholds}
        return assembled

    def _select(self) -> list[int]:
        def score(member: int) -> float:
            scores = self.history.scores(member) or [0.0]
            return max(scores) if self.keeps_best else scores[-1]

        if not self.selection:
            return list(range(len(self.ensemble.members)))
        return [i for group in self.selection for i in sorted(group["among"], key=score, reverse=True)[: group["best"]]]
