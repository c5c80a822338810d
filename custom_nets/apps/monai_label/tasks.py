"""The app's Run and Train: the bundle's own configs, with what MONAI Label's tasks get wrong put right."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from monailabel.interfaces.datastore import Datastore
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.train.bundle import BundleTrainTask
from monailabel.utils.others.generic import file_ext

from custom_nets.apps.monai_label.refusals import telling_the_client
from custom_nets.apps.monai_label.staging import view_file
from custom_nets.apps.monai_label.workspace import OUTLINE
from custom_nets.core.errors import InputError, explain
from custom_nets.core.labels import REGION_SUFFIXES, REGIONS
from custom_nets.core.options import choice
from custom_nets.networks import Ensemble
from custom_nets.studies.finding.served import TISSUES
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import as_itk
from custom_nets.studies.reading.label_files import read_labels

# Slicer's extension empties any segment with "scribbles" in its name before it submits. Its label map holds one
# segment in each voxel, so under any other name this one would punch holes in the tissues below it.
UNCERTAIN_SEGMENT = "uncertain_scribbles"
_UNCERTAINTY = {f"uncertainty_{suffix}": region for region, suffix in REGION_SUFFIXES.items()}
_SHOW = {name: name for name in ("labels", *_UNCERTAINTY, "labels_in_outline")}


class Segment(BundleInferTask):
    """Answers with the labels, or with whatever else the request asks to ``show``."""

    def __init__(self, bundle: Path, conf: dict[str, str]) -> None:
        super().__init__(str(bundle), conf)
        del self._config["model_filename"]
        self._config["show"] = list(_SHOW)
        # Each request's options are written into one shared config.
        self._one_at_a_time = threading.Lock()
        self.weights = bundle / "models" / "model.pt"
        self._built_for: object = None

    @telling_the_client()
    def __call__(self, request: dict[str, Any], callbacks: Any = None) -> Any:
        show = choice(_SHOW, request.get("show", "labels"), "show")
        with self._one_at_a_time:
            file, answer = super().__call__({**request, "show": show}, callbacks)
        # Slicer replaces the segments that an answer names, and leaves the others alone.
        return file, answer | ({"label_names": {UNCERTAIN_SEGMENT: 1}} if show in _UNCERTAINTY else {})

    def pre_transforms(self, data: dict[str, Any]) -> Sequence[Callable]:
        """MONAI Label would build the whole config again for each request, and so load the weights again."""
        wanted = [data[name] for name in (*self.displayable_configs, "device")], self.weights.stat().st_mtime_ns
        if wanted != self._built_for:
            self._built_for = None  # An option that is refused leaves the config half built.
            self._preprocessing, self._built_for = super().pre_transforms(data), wanted
        return self._preprocessing

    def _get_network(self, device: str, data: dict[str, Any]) -> Ensemble:
        """The config's own, loaded strictly and from the same file as the thresholds."""
        return self.bundle_config.get_parsed_content("network")

    def writer(self, data: dict[str, Any]) -> Any:
        if data["show"] in _UNCERTAINTY:
            data["pred"] = self._uncertain_voxels(data, _UNCERTAINTY[data["show"]])
        elif data["show"] == "labels_in_outline":
            data["pred"] = _labels_in_outline(data)
        labels, answer = super().writer(data | {"result_write_to_file": False})
        return _write_answer(labels, data) if data.get("result_write_to_file", True) else labels, answer

    def _uncertain_voxels(self, data: dict[str, Any], region: str) -> np.ndarray:
        bits = next(iter(data["uncertainty"].values()))[REGIONS.index(region)]
        uncertain = bits > self.bundle_config.get_parsed_content("uncertain_above")
        return data["scan"].frame.paste(uncertain.view(np.uint8))


def _write_answer(labels: np.ndarray, request: dict[str, Any]) -> str:
    """As MONAI Label would, whose own writer spends several seconds on loading ITK for the first answer."""
    image = as_itk(labels.astype(request.get("result_dtype") or labels.dtype), request["scan"].frame.grid)
    suffix = request.get("result_extension") or file_ext(request["image_path"])
    with tempfile.NamedTemporaryFile(suffix=suffix, delete=False) as file:  # The server removes it once it is sent.
        SimpleITK.WriteImage(image, file.name, useCompression=bool(request.get("result_compress")))
    return file.name


def _labels_in_outline(data: dict[str, Any]) -> np.ndarray:
    """The given whole tumour, with the ensemble's core inside it and oedema for the rest."""
    if not (file := view_file(Path(data["image_path"]), OUTLINE)).exists():
        raise InputError("this study came with no mask of the whole tumour; set show to labels")
    outline = regrid(*read_labels(file), data["scan"].frame.grid, order=0)
    return np.where(data["labels"], data["labels"], TISSUES["oedema"]) * outline


class FineTune(BundleTrainTask):
    def __init__(self, bundle: Path, conf: dict[str, str]) -> None:
        super().__init__(str(bundle), conf, load_strict=True)

    def config(self) -> dict[str, Any]:
        """It always starts from the served weights. MONAI Label fails when ``pretrained`` is switched off."""
        return {key: value for key, value in super().config().items() if key not in ("pretrained", "model_filename")}

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> Any:
        """Runs in a process of its own, whose last lines the client can read."""
        if not datastore.get_labeled_images():
            sys.exit("error: there are no labels to train on; submit some first")
        try:
            return super().__call__(request, datastore)
        except Exception as error:
            if cause := explain(error):
                sys.exit(cause.report())
            raise

    def run_multi_gpu(self, request: dict[str, Any], cmd: list[str], env: dict[str, str]) -> None:
        """MONAI Label looks for ``torchrun`` on PATH, and reports success even if it fails.

        Its ``env`` is not used: that renumbers the GPUs from 0, after this process was limited to the chosen ones.
        """
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--local_addr=127.0.0.1"]
        if subprocess.run([*torchrun, *cmd[1:]], check=False).returncode:
            raise InputError("training on several GPUs failed; the lines above say why")
