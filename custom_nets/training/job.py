"""Where a training writes and which weights it starts from. All that differs under MONAI Label is decided here."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import ignite.distributed as idist
from ignite.engine import Engine, Events

from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, output_folder, require, switch, user_path
from custom_nets.core.writing import copy_file
from custom_nets.files import BUNDLE_ROOT
from custom_nets.networks import Ensemble, Member
from custom_nets.networks.weights import WEIGHTS_NAME, load_ensemble, rebuild_ensemble
from custom_nets.training.checkpoint import CHECKPOINT_NAME, read_checkpoint


class TrainingJob:
    """MONAI Label passes a list of labelled studies and no output folder, and serves its bundle's weights file.

    Attributes:
        folder: the run folder; ``None`` while MONAI's tools only inspect the config.
        start: ``"scratch"`` or ``"weights"``.
        served_studies: how many MONAI Label passed; 0 for any other caller.
    """

    def __init__(
        self,
        data: Iterable[Any],
        output_dir: PathLike | None,
        bundle_root: PathLike,
        finetune: bool,
        weights: PathLike | Sequence[PathLike] | None,
    ) -> None:
        self.weights, self.bundle_root = weights, user_path(bundle_root, "--bundle_root")
        self.served_studies = len(data) if isinstance(data, list) and output_dir is None else 0
        self.start = (
            "weights" if self.served_studies or weights is not None or switch(finetune, "--finetune") else "scratch"
        )
        self.folder = self.cache_folder = None
        if self.served_studies:
            if (self.bundle_root / "models").resolve() == (BUNDLE_ROOT / "models").resolve():
                raise InputError(
                    f"training would replace the shipped weights; give MONAI Label a copy of {BUNDLE_ROOT}"
                )
            self.folder = self.bundle_root / "runs" / str(idist.broadcast(time.strftime("%Y-%m-%d_%H-%M-%S")))
            self.cache_folder = self.folder.parent / "cache"
        elif output_dir is not None:
            self.folder = output_folder(output_dir)
            self.cache_folder = self.folder / "cache"
        self.log_dir = str(self.folder / "tensorboard") if self.folder and idist.get_rank() == 0 else None

    def require(self, **paths: PathLike | None) -> None:
        """The options that a training needs, unless MONAI Label stands in for them."""
        if not self.served_studies:
            require(**paths)

    def epoch_length(self, steps_per_epoch: int) -> int:
        """MONAI Label offers no such option, so there an epoch has one step for each study."""
        return self.served_studies or steps_per_epoch

    def starting_ensemble(self, members: Sequence[Member]) -> Ensemble:
        """The config's ``members`` with their random weights or, to fine-tune, the given or the shipped weights."""
        if self.start == "scratch":
            return Ensemble(members)
        if self.weights is None and self.folder and (checkpoint := self.folder / CHECKPOINT_NAME).exists():
            # This release may ship other weights than the run began from.
            stored = read_checkpoint(checkpoint)
            if stored["epoch"] and (digests := stored["identity"]["starting point"]):
                ensemble = rebuild_ensemble(stored["ensemble"], members)
                ensemble.sources = [{"sha256": digest} for digest in digests]
                return ensemble
        return load_ensemble(self.weights, members, self.bundle_root)

    @contextmanager
    def replacing_weights(self) -> Iterator[Path]:
        """A hidden path for calibrated weights. Once written, they and their report become the run's own."""
        path = cast(Path, self.folder) / f".{WEIGHTS_NAME}"
        path.unlink(missing_ok=True)
        idist.barrier()
        yield path
        if idist.get_rank() == 0:
            for file in (path.with_suffix(".calibration.json"), path):
                file.replace(file.with_name(file.name.removeprefix(".")))

    def attach(self, engine: Engine) -> None:
        if self.served_studies and idist.get_rank() == 0:
            engine.add_event_handler(Events.COMPLETED, self._serve_weights, self.folder)

    def _serve_weights(self, folder: Path) -> None:
        """The new weights become the bundle's. Those that they replace stay in the run folder."""
        served = self.bundle_root / "models" / WEIGHTS_NAME
        copy_file(served, folder / "earlier.pt")
        copy_file(folder / WEIGHTS_NAME, served)
