"""The output folder: a study's files appear together or not at all, and nothing of anyone else's is replaced."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from ignite.engine import Engine

from custom_nets.core.errors import InputError
from custom_nets.core.options import PathLike, output_folder, switch
from custom_nets.core.version import __version__
from custom_nets.core.writing import write_text
from custom_nets.inference.engine import StudyEvents
from custom_nets.networks import Ensemble
from custom_nets.networks.description import describe
from custom_nets.studies.reading.images import read_image
from custom_nets.studies.study import Study


class OutputFolder:
    """Writers fill ``staging(case)``. Once they are done, this adds the JSON summary and moves it into place.

    Args:
        settings: the options that shape the outputs. A study is redone when they, its files or the weights change.
        switches: those of the settings that are true or false.
        pipeline: the transforms and the inferer, so that an overlay which changes one of them counts as a setting.
    """

    def __init__(
        self,
        folder: PathLike | None,
        network: Ensemble,
        settings: Mapping[str, Any],
        switches: Mapping[str, Any],
        pipeline: Sequence[Any],
    ) -> None:
        self.folder, self.weights = cast(Path, folder and output_folder(folder)), network.sources
        parts = json.dumps([pipeline, list(map(describe, network.members))], default=_state)
        digest = hashlib.sha256(parts.encode()).hexdigest()[:16]
        switches = {name: switch(value, f"--{name}") for name, value in switches.items()}
        switches["bfloat16"] = any(each.dtype == torch.bfloat16 for each in network.parameters())
        self.settings = json.loads(json.dumps({**switches, **settings, "pipeline": digest}, default=vars))
        self._provenance: dict[str, dict[str, Any]] = {}

    def staging(self, case: str) -> Path:
        folder = self._hidden(case, "partial")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def finished(self, study: Study) -> dict[str, Any] | None:
        """The study's stored summary, if it is up to date. Raises if redoing it would overwrite someone's work."""
        inputs = study.inputs()
        provenance = {"inputs": inputs, "weights": self.weights, "settings": self.settings, "version": __version__}
        self._provenance[study.case] = provenance
        self._recover(study.case)
        if (stored := self._stored(study)) is None:
            return None
        earlier, current = (
            {part for source in each.values() for part in source.values()} for each in (stored["inputs"], inputs)
        )
        if not earlier & current:
            other = next(iter(stored["inputs"].values()))["file"]
            raise study.error(f"{self.folder / study.case} holds the result of {other}; choose another --output_dir")
        intact = [self._is_intact(study, name, digest) for name, digest in stored["outputs"].items()]
        return stored if all(intact) and _without_paths(stored) == _without_paths(provenance) else None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(StudyEvents.WRITTEN, self._publish)

    def _hidden(self, case: str, stage: str) -> Path:
        return self.folder / f".{case}.{stage}"

    def _recover(self, case: str) -> None:
        """Clears up after a run that was killed."""
        if self._hidden(case, "previous").exists() and not (self.folder / case).exists():
            self._hidden(case, "previous").rename(self.folder / case)
        for stage in ("previous", "partial"):
            shutil.rmtree(self._hidden(case, stage), ignore_errors=True)

    def _stored(self, study: Study) -> dict[str, Any] | None:
        folder = self.folder / study.case
        if not folder.exists() or not os.listdir(folder):
            return None
        try:
            stored = json.loads((folder / f"{study.case}.json").read_bytes())
            _without_paths(stored), stored["outputs"].items()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise study.error(f"{folder} holds files that are not our output; choose another --output_dir") from error
        return stored

    def _is_intact(self, study: Study, name: str, digest: str) -> bool:
        path = self.folder / study.case / name
        if not path.exists():
            return False
        if study.digest(path) == digest:
            return True
        try:
            read_image(path)
        except InputError:  # Damaged, not edited.
            return False
        raise study.error(f"{path} has been edited since it was written; move it away, or choose another --output_dir")

    def _publish(self, engine: Any) -> None:
        study, result = engine.state.output["scan"].study, engine.state.output["result"]
        staging, final, summary = self.staging(study.case), self.folder / study.case, f"{study.case}.json"
        result |= self._provenance.pop(study.case)
        result["outputs"] = {path.name: study.digest(path) for path in sorted(staging.iterdir())}
        write_text(staging / summary, json.dumps(result, indent=2, allow_nan=False) + "\n")
        if final.exists():
            ours = {summary, *(self._stored(study) or {}).get("outputs", ())}
            if foreign := [name for name in result["outputs"] if name not in ours and (final / name).exists()]:
                raise study.error(f"{final / foreign[0]} is not our output; move it away")
            # The user's own notes and files move to the new folder.
            shutil.copytree(final, staging, True, lambda at, _: ours if Path(at) == final else (), dirs_exist_ok=True)
            final.rename(self._hidden(study.case, "previous"))
        staging.rename(final)
        self._recover(study.case)


def _state(part: Any) -> Any:
    """A function's name, or an object's class and public attributes."""
    if hasattr(part, "__qualname__"):
        return part.__qualname__
    return [
        type(part).__name__,
        {name: value for name, value in getattr(part, "__dict__", {}).items() if name[0] != "_"},
    ]


def _without_paths(provenance: Mapping[str, Any]) -> tuple:
    """Moving the inputs or the weights changes no result."""
    return (
        {name: source["sha256"] for name, source in provenance["inputs"].items()},
        [source["sha256"] for source in provenance["weights"]],
        provenance["settings"],
        provenance["version"],
    )
