"""What a viewer sends back: each label is kept as it came, then stored by its segments' names."""

import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.datastore import DefaultLabelTag

from custom_nets.apps.monai_label.refusals import telling_the_client
from custom_nets.core.errors import InputError
from custom_nets.core.writing import write_text
from custom_nets.studies.finding.served import read_submission
from custom_nets.studies.reading.frame import reorder
from custom_nets.studies.reading.images import read_image, write_image


class Submissions(LocalDatastore):
    """Every file in ``labels/final`` has the same values for the same tissues, whatever was done to the segments."""

    @telling_the_client()
    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag != DefaultLabelTag.FINAL:
            return super().save_label(image_id, label_filename, label_tag, label_info)
        if not (image := self.get_image_uri(image_id)):
            raise InputError(f"there is no study {image_id}; save the segments in the viewer, and stage the study")
        received = self._keep(image_id, Path(label_filename), label_info)
        details = {key: value for key, value in label_info.items() if key != "label_info"}
        try:
            labels = read_submission(received, label_info.get("label_info") or [], Path(image))
        except InputError as error:
            raise InputError(f"{error}. What you sent is kept in {received.parent}") from error
        with tempfile.TemporaryDirectory() as folder:
            write_image(renumbered := Path(folder, "label.nii.gz"), *labels)
            return super().save_label(image_id, str(renumbered), label_tag, details)

    @telling_the_client()
    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """Before the label of a file that was opened by hand, Slicer sends that file, under its name."""
        image_id = image_id or self._to_id(Path(image_filename).name)[0]
        if not (present := self.get_image_uri(image_id)):
            return super().add_image(image_id, image_filename, image_info)
        (sent, sent_grid), (staged, grid) = read_image(Path(image_filename)), read_image(Path(present))
        if (moved := reorder(sent[0], sent_grid, grid)) is None or not np.allclose(moved, staged[0]):
            raise InputError(f"another image is staged as {image_id}; give this one another name")
        return image_id

    def _keep(self, case: str, label: Path, label_info: dict[str, Any]) -> Path:
        history = Path(self._datastore_path).parent / "submitted" / case
        history.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d_%H-%M-%S_"), dir=history))
        folder.chmod(history.stat().st_mode)
        write_text(folder / "info.json", json.dumps(label_info, indent=2))
        return shutil.copyfile(label, folder / f"label{''.join(label.suffixes)}")
