"""The output folder: a study's files appear together or not at all, and nothing of anyone else's is replaced."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, cast

import torch
from filelock import BaseFileLock, FileLock, Timeout
from ignite.engine import Engine

from custom_nets.core.errors import InputError
from custom_nets.core.labels import scheme_named
from custom_nets.core.options import PathLike, output_folder, switch
from custom_nets.core.sequences import reference_among
from custom_nets.core.version import __version__
from custom_nets.core.writing import write_text
from custom_nets.handlers.corrections import Correction
from custom_nets.inference.engine import StudyEvents
from custom_nets.inference.keys import StudyData
from custom_nets.networks import Ensemble
from custom_nets.networks.description import describe
from custom_nets.studies.finding.corrections import corrected_labels, read_summary, refuse_stray_correction
from custom_nets.studies.reading.images import read_image
from custom_nets.studies.study import Study


class OutputFolder:
    """Writers fill ``staging(case)``. Once they are done, this adds the JSON summary and moves it into place.

    A study is locked while it is written, so several runs can share the folder.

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
        self._writing: dict[str, ExitStack] = {}

    @property
    def records(self) -> Path:
        """Where the locks are kept, and what the cohort's table last held."""
        return self.folder / ".gliomaseg"

    def lock(self, name: str) -> BaseFileLock:
        self.records.mkdir(parents=True, exist_ok=True)
        return FileLock(self.records / f"{name}.lock")

    def staging(self, case: str) -> Path:
        """The first call waits until no other run is writing the study."""
        if case not in self._writing:
            self._writing[case] = stack = ExitStack()
            stack.enter_context(self.lock(case))
            stack.callback(self._recover, case)
            self._recover(case)
            self._hidden(case, "partial").mkdir()
        return self._hidden(case, "partial")

    def recall(self, study: Study) -> StudyData:
        """The study's stored ``result`` if that is up to date, or else its ``correction``, if it has one.

        Raises if redoing the study would overwrite someone's work.
        """
        case, inputs = study.case, study.inputs()
        provenance = {"inputs": inputs, "weights": self.weights, "settings": self.settings, "version": __version__}
        self._provenance[case] = provenance
        if any(self._hidden(case, stage).exists() for stage in ("previous", "partial")):
            with suppress(Timeout), self.lock(case).acquire(timeout=0):
                self._recover(case)
        if (stored := self._stored(study)) is None:
            return {}
        refuse_stray_correction(self.folder / case)
        if self._is_intact(study, stored) and _without_paths(stored) == _without_paths(provenance):
            return {"result": self._with_particulars(study, stored)}
        if (labels := corrected_labels(self.folder / case, stored)) is None:
            return {}
        if (scheme := stored["label_scheme"]) != scheme_named(self.settings["label_scheme"]).name:
            raise study.error(f"{labels} is a correction in the scheme {scheme}; add --label_scheme {scheme}")
        if not _same_grid(inputs, study.reference, stored):
            raise study.error(f"{labels} was corrected on other images; move it away, or choose another --output_dir")
        return {"correction": Correction.read(labels)}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(StudyEvents.WRITTEN, self._publish)
        engine.add_event_handler(StudyEvents.ENDED, self._release)

    def _hidden(self, case: str, stage: str) -> Path:
        return self.folder / f".{case}.{stage}"

    def _release(self) -> None:
        while self._writing:
            self._writing.popitem()[1].close()

    def _recover(self, case: str) -> None:
        """Clears up after writing, or after a run that was killed. The caller holds the study's lock."""
        if self._hidden(case, "previous").exists() and not (self.folder / case).exists():
            self._hidden(case, "previous").rename(self.folder / case)
        for stage in ("previous", "partial"):
            shutil.rmtree(self._hidden(case, stage), ignore_errors=True)

    def _stored(self, study: Study) -> dict[str, Any] | None:
        """The summary in the study's folder. Raises if the folder is someone else's, or another study's."""
        folder = self.folder / study.case
        if not folder.exists() or not os.listdir(folder):
            return None
        if (stored := read_summary(folder)) is None:
            raise study.error(f"{folder} holds files that are not our output; choose another --output_dir")
        earlier, current = (
            {part for source in each["inputs"].values() for part in source.values()}
            for each in (stored, self._provenance[study.case])
        )
        if not earlier & current:
            other = next(iter(stored["inputs"].values()))["file"]
            raise study.error(f"{folder} holds the result of {other}; choose another --output_dir")
        return stored

    def _is_intact(self, study: Study, stored: Mapping[str, Any]) -> bool:
        """Whether each file is as it was written. Raises if an image other than the labels has been edited."""
        digests = {self.folder / study.case / name: digest for name, digest in stored["outputs"].items()}
        changed = [path for path, digest in digests.items() if not path.exists() or study.digest(path) != digest]
        for path in changed:
            if path.name != f"{study.case}.nii.gz" and _is_readable_image(path):
                raise study.error(f"{path} has been edited; move it away, and correct only {study.case}.nii.gz")
        return not changed

    def _with_particulars(self, study: Study, stored: dict[str, Any]) -> dict[str, Any]:
        if (result := stored | study.particulars()) != stored:
            with suppress(Timeout), self.lock(study.case).acquire(timeout=0):
                if read_summary(self.folder / study.case) == stored:
                    _write_summary(self.folder / study.case, result)
        return result

    def _publish(self, engine: Any) -> None:
        data = engine.state.output
        study, result = data["scan"].study, data["result"]
        staging, final = self.staging(study.case), self.folder / study.case
        result |= study.particulars() | self._provenance[study.case]
        result["outputs"] = {path.name: study.digest(path) for path in sorted(staging.iterdir())}
        _write_summary(staging, result)
        if stored := self._stored(study):
            self._refuse_new_edits(study, stored, data.get("correction"))
            ours = {f"{study.case}.json", *stored["outputs"]}
            if foreign := [name for name in result["outputs"] if name not in ours and (final / name).exists()]:
                raise study.error(f"{final / foreign[0]} is not our output; move it away")
            # The user's own notes and files move to the new folder.
            shutil.copytree(final, staging, True, lambda at, _: ours if Path(at) == final else (), dirs_exist_ok=True)
        if final.exists():
            final.rename(self._hidden(study.case, "previous"))
        staging.rename(final)

    def _refuse_new_edits(self, study: Study, stored: dict[str, Any], applied: Correction | None) -> None:
        self._is_intact(study, stored)
        labels = corrected_labels(self.folder / study.case, stored)
        if labels and labels.read_bytes() != (applied and applied.content):
            raise study.error(f"{labels} was edited during this run, and is kept; run the same command again")


def _write_summary(folder: Path, result: Mapping[str, Any]) -> None:
    write_text(folder / f"{result['case']}.json", json.dumps(result, indent=2, allow_nan=False) + "\n")


def _is_readable_image(path: Path) -> bool:
    try:
        read_image(path)
    except InputError:
        return False
    return True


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
        _digests(provenance["inputs"]),
        [source["sha256"] for source in provenance["weights"]],
        provenance["settings"],
        provenance["version"],
    )


def _digests(inputs: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {name: source["sha256"] for name, source in inputs.items()}


def _same_grid(inputs: Mapping[str, Mapping[str, str]], reference: str, stored: Mapping[str, Any]) -> bool:
    """The same inputs give the same grid, also if their images have renamed the reference."""
    then = _reference_digests(stored["inputs"], reference_among(stored["sequences"]))
    return _digests(inputs) == _digests(stored["inputs"]) or _reference_digests(inputs, reference) == then


def _reference_digests(inputs: Mapping[str, Mapping[str, str]], reference: str) -> list[str]:
    """Labels lie on the reference's grid. Where only the images can tell which that is, every input counts."""
    return sorted(source["sha256"] for name, source in inputs.items() if name == reference or reference not in inputs)
