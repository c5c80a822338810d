"""Fine-tuning under MONAI Label, which names no output folder and serves ``models/model.pt`` of its bundle."""

import shutil
import time
from pathlib import Path

import ignite.distributed as idist
from ignite.engine import Engine, Events

from custom_nets.errors import InputError
from custom_nets.files import BUNDLE_ROOT, replacing
from custom_nets.networks.weights import WEIGHTS_NAME


def new_run_folder(bundle_root: str) -> Path:
    if (Path(bundle_root) / "models").resolve() == (BUNDLE_ROOT / "models").resolve():
        raise InputError(f"training would replace the shipped weights; give MONAI Label a copy of {BUNDLE_ROOT}")
    return Path(bundle_root) / "runs" / str(idist.broadcast(time.strftime("%Y-%m-%d_%H-%M-%S")))


class ServeWeights:
    """When training completes, its weights become the bundle's. Those they replace stay in the run folder."""

    def __init__(self, run_dir: Path, bundle_root: str) -> None:
        self.run_dir, self.served = run_dir, Path(bundle_root) / "models" / WEIGHTS_NAME

    def attach(self, engine: Engine) -> None:
        if idist.get_rank() == 0:
            engine.add_event_handler(Events.COMPLETED, self._serve)

    def _serve(self) -> None:
        for source, target in ((self.served, self.run_dir / "earlier.pt"), (self.run_dir / WEIGHTS_NAME, self.served)):
            with source.open("rb") as original, replacing(target) as copy:
                shutil.copyfileobj(original, copy)
