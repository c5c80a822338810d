"""The engine that takes a cohort through the pipeline, and has each study written in turn."""

import logging
from collections.abc import Sequence
from typing import Any

import ignite.distributed as idist
from ignite.engine import EventEnum, Events
from monai.engines import Evaluator

from custom_nets.core.errors import explain, first_line, is_full_disk, raise_all
from custom_nets.core.memory import return_freed_memory
from custom_nets.inference.devices import gather, own_share
from custom_nets.inference.keys import StudyData
from custom_nets.inference.workers import StudyWorkers
from custom_nets.studies.study import Study

logger = logging.getLogger(__name__)


class StudyEvents(EventEnum):
    """``SEGMENTED`` fires with the post-processed study as the engine's output, and ``WRITTEN`` after it.

    ``ENDED`` fires after each study, even one that failed or was interrupted.
    ``COHORT_DONE`` fires once, in the first process, when the engine has every process's results.
    """

    SEGMENTED = "segmented"
    WRITTEN = "written"
    ENDED = "ended"
    COHORT_DONE = "cohort_done"


def share_of_cohort(studies: Sequence[Study] | None) -> list[StudyData]:
    """The pipeline's input for the studies that fall to this process."""
    return [{"study": study} for study in own_share(studies or [])]


class CohortEvaluator(Evaluator):
    """MONAI's evaluator, except that a bad study does not stop the others.

    Args:
        collect: the key of each study's data that goes into ``results``.

    Attributes:
        results: the summary of each study that is finished, now or earlier.
        failures: for each other case, one line that says why.
    """

    def __init__(self, val_data_loader: StudyWorkers, val_handlers: Sequence, collect: str = "result") -> None:
        self.workers, self.collect, device = val_data_loader, collect, val_data_loader.device
        self.results: list[dict[str, Any]] = []
        self.failures: dict[str, str] = {}
        super().__init__(device, val_data_loader, val_handlers=val_handlers, event_names=[StudyEvents], decollate=False)
        self.add_event_handler(Events.ITERATION_COMPLETED, return_freed_memory)

    def run(self, global_epoch: int = 1) -> list[dict[str, Any]]:  # type: ignore[override]
        """Raises :class:`InputError` after the last study, if any failed or lacks one of its files."""
        self.results, self.failures = [], {}
        if len(self.workers):
            with self.workers.working():
                super().run(global_epoch)
        shares = gather((self.results, self.failures))
        self.results = [result for results, _ in shares for result in results]
        self.failures = {case: reason for _, failures in shares for case, reason in failures.items()}
        if idist.get_rank() == 0:
            self.fire_event(StudyEvents.COHORT_DONE)
        summaries = self.results if self.collect == "result" else []
        omissions = (f"{each['case']}: {line}" for each in summaries for line in each.get("omissions", ()))
        raise_all([*self.failures.values(), *omissions])
        return self.results

    def _iteration(self, engine: Any, batchdata: Any) -> dict:
        study, segmenting = batchdata
        try:
            data = segmenting.result()
            if data.keys() != {"result"}:  # That alone is what an earlier run has written.
                self.state.output = data
                self.fire_event(StudyEvents.SEGMENTED)
                self.fire_event(StudyEvents.WRITTEN)
            self.results.append(data[self.collect])
        except Exception as error:
            if is_full_disk(error):  # Every other study would fail too.
                raise
            if (cause := explain(error)) is None:
                logger.exception("%s met an unexpected error", study.case)
            self.failures[study.case] = str(study.error(first_line(cause or error)))
        finally:
            self.fire_event(StudyEvents.ENDED)
        return {}
