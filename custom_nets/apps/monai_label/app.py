"""The app: the bundle's own inference and training, labels by name, and active learning."""

import threading
import time
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.tasks.activelearning.random import Random

from custom_nets.apps.monai_label.datastore import Submissions
from custom_nets.apps.monai_label.tasks import FineTune, Segment
from custom_nets.apps.monai_label.workspace import MODEL_NAME
from custom_nets.core.errors import input_error_behind
from custom_nets.core.memory import keep_freed_memory
from custom_nets.core.version import __version__
from custom_nets.trust.verdict import trust_score

_RESCORE_EVERY_S = 30


class LeastTrusted(Strategy):
    """The unlabelled study that the ensemble trusts least. A score holds for one release and weights file."""

    def __init__(self, segment: Segment) -> None:
        super().__init__("The unlabelled study that the ensemble trusts least")
        self.segment, self.weights, self._scoring = segment, segment.weights, threading.Lock()

    def scores(self, datastore: Datastore) -> dict[str, float]:
        """A study that cannot be segmented has no score."""
        scores = {image: self._score(datastore, image) for image in datastore.get_unlabeled_images()}
        return {image: score for image, score in scores.items() if score is not None}

    def _score(self, datastore: Datastore, image: str) -> float | None:
        with self._scoring:
            info, version = datastore.get_image_info(image), f"{__version__} {self.weights.stat().st_mtime_ns}"
            if info.get("scored_with") != version:
                try:
                    _, data = self.segment({"image": datastore.get_image_uri(image), "skip_writer": True})
                    info = {key: data["result"][key] for key in ("status", "review_reasons")}
                    info["trust"] = trust_score(data["result"])
                except HTTPException as refusal:
                    if not input_error_behind(refusal):  # Such as a lack of memory, which may pass.
                        return None
                    info = {"status": "failed", "review_reasons": [refusal.detail], "trust": None}
                datastore.update_image_info(image, {**info, "scored_with": version})
            return info["trust"]

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, str] | None:
        scores = self.scores(datastore)
        if not scores:
            return None
        case = min(sorted(scores), key=scores.__getitem__)
        # Slicer shows nothing of an answer's JSON, but it does name the volume after this field.
        return {"id": case, "PatientID": f"{case} ({datastore.get_image_info(case)['status']})"}


class GliomaApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        keep_freed_memory()
        self.bundle = Path(app_dir) / "model" / MODEL_NAME
        self.segment = Segment(self.bundle, conf)
        self.least_trusted = LeastTrusted(self.segment)
        super().__init__(
            app_dir, studies, conf, name=MODEL_NAME, description=self.segment.description, version=__version__
        )

    def init_datastore(self) -> Datastore:
        extensions, reload = settings.MONAI_LABEL_DATASTORE_FILE_EXT, settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD
        return Submissions(self.studies, extensions=extensions, auto_reload=reload)

    def init_infers(self) -> dict[str, Any]:
        return {MODEL_NAME: self.segment}

    def init_trainers(self) -> dict[str, Any]:
        return {MODEL_NAME: FineTune(self.bundle, self.conf)}

    def init_strategies(self) -> dict[str, Strategy]:
        return {"least_trusted": self.least_trusted, "random": Random()}

    def on_init_complete(self) -> None:
        super().on_init_complete()
        threading.Thread(target=self._score_ahead, daemon=True).start()

    def _score_ahead(self) -> None:
        """So that a request for the next sample seldom waits."""
        while True:
            self.least_trusted.scores(self.datastore())
            time.sleep(_RESCORE_EVERY_S)
