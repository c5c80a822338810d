"""The folder that MONAI Label works in: a writable bundle, the staged studies, and their labels."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from custom_nets.apps.monai_label.staging import stage_images, view_file
from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import REGIONS, WT, LabelScheme
from custom_nets.core.sequences import SEQUENCES
from custom_nets.core.tables import as_csv
from custom_nets.core.writing import copy_file, write_text
from custom_nets.files import BUNDLE_ROOT
from custom_nets.studies.checks.plausibility import check_scan
from custom_nets.studies.finding.names import is_saved_as, stem
from custom_nets.studies.finding.served import (
    DATASTORE_INDEX,
    SCHEME,
    read_submission,
    served_study,
    stored_label_info,
)
from custom_nets.studies.finding.tree import WORKSPACE_INDEX
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import Grid, count_volumes, read_image, write_image
from custom_nets.studies.reading.label_files import read_labels, schemes_of
from custom_nets.studies.reading.scan import read_scan
from custom_nets.studies.study import Study

MODEL_NAME = "gliomaseg"
# The view that holds a given mask of the whole tumour.
OUTLINE = "outline"
_COLUMNS = ("case", *SEQUENCES, "image", "labels", "label_scheme", "patient", "grade")
# The digests of the weights that were shipped before workspaces recorded what they were given.
_SHIPPED_WITHOUT_RECORD = (
    "548c38659ad5eabd4a7045e7c2be62b9026efccbb39c88799ce0d26c48a7e7ab",
    "dab6a6ea67c90360181f823143393bc0ce280abb1075a0699e4c31032d7044e4",
    "ac95ac36a8dbacbc71e936269733712c98dea911ac1eed8f261bc07adda22264",
)


class Workspace:
    """Staging again adds new studies. It never replaces an annotator's label or the fine-tuned weights."""

    def __init__(self, folder: Path) -> None:
        self.app, self.studies, self._index = folder / "app", folder / "studies", folder / WORKSPACE_INDEX
        self.bundle, self.labels = self.app / "model" / MODEL_NAME, self.studies / "labels" / "final"
        self.slicer_script = folder / "show_sequences.py"
        self.staged: dict[str, dict[str, Any]] = json.loads(self._index.read_bytes()) if self._index.exists() else {}

    def install_app(self) -> Path | None:
        """Another release's configs name other classes, so they are moved aside. Returns where to, if they were."""
        configs, release = sorted(BUNDLE_ROOT.glob("configs/*.*")), self.bundle / "configs" / ".release"
        digest, earlier = hashlib.sha256(b"".join(path.read_bytes() for path in configs)).hexdigest(), None
        if release.parent.exists() and not (release.exists() and release.read_text() == digest):
            earlier = release.parent.replace(tempfile.mkdtemp(prefix="earlier-configs-", dir=self.bundle))
        write_text(release, digest)
        for source in configs:
            if not (target := self.bundle / source.relative_to(BUNDLE_ROOT)).exists():
                copy_file(source, target)
        copy_file(Path(__file__).with_name(self.slicer_script.name), self.slicer_script)
        write_text(self.app / "main.py", "from custom_nets.apps.monai_label.app import GliomaApp  # noqa: F401\n")
        return earlier

    def install_weights(self) -> str | None:
        """Once for each release, its weights replace those of an earlier one, but never the user's own.

        Returns a line for the user, if the workspace had other weights.
        """
        shipped, served = BUNDLE_ROOT / "models" / "model.pt", self.bundle / "models" / "model.pt"
        release, digest, news = served.with_name(".release"), _digest(shipped), None
        installed = release.read_text() if release.exists() else None
        if not served.exists():
            copy_file(shipped, served)
        elif installed != digest and (present := _digest(served)) != digest:
            if present in (installed, *_SHIPPED_WITHOUT_RECORD):
                copy_file(served, earlier := self.bundle / f"earlier-weights-{present[:8]}.pt")
                copy_file(shipped, served)
                news = f"this release's weights are served from now on; the earlier ones are kept as {earlier}"
            else:
                news = f"your own weights are still served; for this release's, move {served} away and start again"
        write_text(release, digest)
        return news

    def stage(self, studies: Sequence[Study], label_scheme: str | None) -> list[str]:
        """Returns one line for each study that could not be staged."""
        schemes, failures = schemes_of([study for study in studies if study.labels], label_scheme), []
        for study in tqdm(studies, "Staging", unit="study", leave=False, disable=None):
            try:
                self._stage(study, schemes.get(study.case))
            except InputError as error:
                failures.append(str(study.error(error)))
        # Slicer cannot open the 4D files that earlier releases staged, and their originals may be gone by now.
        for image in (image for image in map(self.image, self._cases()) if count_volumes(image) == len(SEQUENCES)):
            try:
                stage_images(served_study(image), image)
            except InputError as error:
                failures.append(str(error))
        return failures

    def image(self, case: str) -> Path:
        return self.studies / f"{case}.nii.gz"

    def outlined(self) -> list[str]:
        """The cases that came with a mask of the whole tumour, and have no label yet."""
        cases = (case for case in self.staged if view_file(self.image(case), OUTLINE).exists())
        return [case for case in cases if not self._label_file(case)]

    def export(self, folder: Path) -> Path:
        """Writes each label as ``<case>_seg.nii.gz`` on its study's own grid, and returns a list for training."""
        files = {case: file for case in self._cases() if (file := self._label_file(case))}
        if not files:
            raise InputError(f"there are no labels in {self.labels}; submit some first")
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; export to a new folder")
        failures, rows = [], []
        for case, file in files.items():
            study, image = served_study(self.image(case)), self.image(case)
            try:
                labels = read_submission(file, stored_label_info(image, file), image)
                self._write_label(folder / f"{case}_seg.nii.gz", case, *labels)
            except InputError as error:
                failures.append(str(study.error(error)))
                continue
            images = {name if each.volume is None else "image": each.path for name, each in study.images.items()}
            row = {"case": case, "labels": f"./{case}_seg.nii.gz", "label_scheme": SCHEME.name}
            rows.append(row | images | self.staged.get(case, {}))
        if rows:
            write_text(folder / "cases.csv", as_csv(rows, _COLUMNS))
        raise_all(failures)
        return folder / "cases.csv"

    def _cases(self) -> list[str]:
        """Those that we staged, and those that were uploaded to the server."""
        return sorted(stem(path) for path in self.studies.glob("[!.]*.nii.gz"))

    def _stage(self, study: Study, scheme: LabelScheme | InputError | None) -> None:
        contents, entry, image = study.contents(), self.staged.get(study.case), self.image(study.case)
        uploaded = not entry and image.exists()
        if uploaded or (entry and entry["contents"] != contents):
            raise InputError(f"other images are staged under this name in {self.studies}; choose another folder")
        if isinstance(scheme, InputError):
            raise scheme
        if not entry:
            check_scan(read_scan(study))
        if not entry or count_volumes(image) != 1:
            stage_images(study, image)
        self.staged.setdefault(study.case, {"contents": contents, "patient": study.patient, "grade": study.grade})
        try:
            if scheme:
                self._stage_labels(study, scheme)
        finally:
            write_text(self._index, json.dumps(self.staged, indent=2))

    def _stage_labels(self, study: Study, scheme: LabelScheme) -> None:
        entry, image, digest = self.staged[study.case], self.image(study.case), study.digest(study.label_file)
        if entry.get("expert_labels") == digest:
            return
        labels, grid = read_labels(study.label_file)
        regions = scheme.to_regions(labels)
        if scheme.regions != REGIONS:
            # As a label, it would teach the ensemble that the tumour has no core.
            shown = read_image(image)[1]
            write_image(view_file(image, OUTLINE), regrid(regions[WT].view(np.uint8), grid, shown, order=0), shown)
            return
        if (present := self._label_file(study.case)) and study.digest(present) != entry.get("staged_labels"):
            raise InputError(f"{study.label_file} has changed, and so has {present}; remove the one to give up")
        self._forget_submission(study.case)
        self._write_label(path := self.labels / image.name, study.case, SCHEME.to_labels(regions), grid)
        entry |= {"expert_labels": digest, "staged_labels": study.digest(path)}

    def _forget_submission(self, case: str) -> None:
        """Or the segment names of a label that was given up would renumber the file that takes its place."""
        if (index := self.studies / DATASTORE_INDEX).exists():
            datastore = json.loads(index.read_bytes())
            if datastore["objects"].get(case, {}).get("labels", {}).pop("final", None):
                write_text(index, json.dumps(datastore, indent=2))

    def _write_label(self, target: Path, case: str, labels: np.ndarray, own_grid: Grid) -> None:
        """On the study's own grid, with the geometry fields of its T1c."""
        if (study := served_study(self.image(case))).problem:
            raise InputError(study.problem)
        grid = study.images[study.reference].read()[1]
        write_image(target, regrid(labels, own_grid, grid, order=0), grid)

    def _label_file(self, case: str) -> Path | None:
        """A viewer may save in another format than the last one did; the newest counts."""
        own = [path for path in self.labels.glob("*") if is_saved_as(path, case)]
        return max(own, key=lambda path: path.stat().st_mtime, default=None)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
