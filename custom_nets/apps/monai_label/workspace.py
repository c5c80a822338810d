"""The folder that MONAI Label works in: a writable bundle, and each study as one 4D file."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from custom_nets.core.errors import InputError, raise_all
from custom_nets.core.labels import DEFAULT_SCHEME, REGIONS, SCHEMES, LabelScheme
from custom_nets.core.sequences import SEQUENCES
from custom_nets.core.tables import as_csv
from custom_nets.core.writing import write_text
from custom_nets.files import BUNDLE_ROOT
from custom_nets.studies.checks.plausibility import check_scan
from custom_nets.studies.finding.names import IMAGE_SUFFIX, stem
from custom_nets.studies.finding.tree import WORKSPACE_INDEX
from custom_nets.studies.reading.frame import regrid
from custom_nets.studies.reading.images import read_image, write_image
from custom_nets.studies.reading.label_files import read_labels, schemes_of
from custom_nets.studies.reading.scan import aligned_volumes, read_scan
from custom_nets.studies.study import Study

MODEL_NAME = "gliomaseg"
_DESCRIPTION = {
    "channel_names": dict(enumerate(SEQUENCES)),
    "labels": {"background": 0, "necrotic core": 1, "oedema": 2, "enhancing tumour": 3},
}


class Workspace:
    """Staging again adds new studies. It never replaces an annotator's label or the fine-tuned weights."""

    def __init__(self, folder: Path) -> None:
        self.app, self.studies, self._index = folder / "app", folder / "studies", folder / WORKSPACE_INDEX
        self.labels = self.studies / "labels" / "final"
        self.staged: dict[str, dict[str, Any]] = json.loads(self._index.read_bytes()) if self._index.exists() else {}

    def install_app(self) -> None:
        bundle = self.app / "model" / MODEL_NAME
        configs, release = sorted(BUNDLE_ROOT.glob("configs/*.*")), bundle / "configs" / ".release"
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in configs)).hexdigest()
        # Another release's configs name other classes. They are kept beside the new ones, for any edits in them.
        if release.parent.exists() and not (release.exists() and release.read_text() == digest):
            release.parent.rename(tempfile.mkdtemp(prefix="earlier-configs-", dir=bundle))
        write_text(release, digest)
        # Contents only: an installation may be read-only, and the copy must not be.
        for source in (*configs, BUNDLE_ROOT / "models" / "model.pt"):
            if not (target := bundle / source.relative_to(BUNDLE_ROOT)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
        write_text(self.app / "main.py", "from custom_nets.apps.monai_label.app import GliomaApp  # noqa: F401\n")

    def stage(self, studies: Sequence[Study], label_scheme: str | None) -> list[str]:
        """Returns one line for each study that could not be staged."""
        schemes, failures = schemes_of([study for study in studies if study.labels], label_scheme), []
        for study in tqdm(studies, "Staging", unit="study", leave=False, disable=None):
            try:
                self._stage(study, schemes.get(study.case))
            except InputError as error:
                failures.append(str(study.error(error)))
        return failures

    def _stage(self, study: Study, scheme: LabelScheme | InputError | None) -> None:
        contents, entry = study.contents(), self.staged.get(study.case, {})
        if entry and entry["contents"] != contents:
            raise InputError(f"other images are staged under this name in {self.studies}; choose another folder")
        if isinstance(scheme, InputError):
            raise scheme
        if scheme and scheme.regions != REGIONS:
            raise InputError(f"{study.label_file} does not tell the tissues apart; move it away to label them")
        if not entry:
            check_scan(read_scan(study))
            volumes, grid, _ = aligned_volumes(study)
            write_image(self._image(study.case), np.stack([volumes[name][0] for name in SEQUENCES], axis=-1), grid)
            write_text(self.studies / "dataset.json", json.dumps(_DESCRIPTION))
            entry = self.staged[study.case] = {"contents": contents, "patient": study.patient, "grade": study.grade}
        try:
            if scheme and entry.get("expert_labels") != (digest := study.digest(study.label_file)):
                if (present := self._label_file(study.case)) and study.digest(present) != entry.get("staged_labels"):
                    raise InputError(f"{study.label_file} has changed, and so has {present}; remove the one to give up")
                self._convert(study.label_file, scheme, study.case, path := self.labels / f"{study.case}.nii.gz")
                entry |= {"expert_labels": digest, "staged_labels": study.digest(path)}
        finally:
            write_text(self._index, json.dumps(self.staged, indent=2))

    def _convert(self, source: Path, scheme: LabelScheme, case: str, target: Path) -> None:
        """To labels 1, 2 and 3 on the study's own grid."""
        grid = read_image(self._image(case))[1]
        labels = regrid(*read_labels(source), grid, order=0)
        write_image(target, SCHEMES[DEFAULT_SCHEME].to_labels(scheme.to_regions(labels)), grid)

    def _image(self, case: str) -> Path:
        return self.studies / f"{case}.nii.gz"

    def _label_file(self, case: str) -> Path | None:
        """A viewer may save in another format than the last one did; the newest counts."""
        files = [path for path in self.labels.glob("*") if IMAGE_SUFFIX.search(path.name)]
        own = [path for path in files if stem(path).removesuffix(".seg") == case]
        return max(own, key=lambda path: path.stat().st_mtime, default=None)

    def export(self, folder: Path) -> Path:
        """Writes each label as ``<case>_seg.nii.gz`` on its study's own grid, and returns a list for training."""
        files = {case: file for case in self.staged if (file := self._label_file(case))}
        if not files:
            raise InputError(f"there are no labels in {self.labels}; submit some first")
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; export to a new folder")
        studies = [Study(case, labels=(file,), stated_scheme=DEFAULT_SCHEME) for case, file in files.items()]
        schemes, rows = schemes_of(studies, None), []
        raise_all(str(scheme) for scheme in schemes.values() if isinstance(scheme, InputError))
        for case, file in files.items():
            self._convert(file, cast(LabelScheme, schemes[case]), case, folder / f"{case}_seg.nii.gz")
            row = {"case": case, "image": self._image(case), "labels": f"./{case}_seg.nii.gz"}
            rows.append(row | {"label_scheme": DEFAULT_SCHEME} | self.staged[case])
        write_text(folder / "cases.csv", as_csv(rows, ("case", "image", "labels", "label_scheme", "patient", "grade")))
        return folder / "cases.csv"
