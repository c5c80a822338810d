import pytest
from hypothesis import settings

import custom_nets
from custom_nets.core.memory import keep_freed_memory
from tests.support import TINY, write_cohort, write_study

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
keep_freed_memory()


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), (1, 2, 3))


@pytest.fixture(scope="session")
def tiny_run(cohort, tmp_path_factory):
    """Two very small members, trained for some seconds on synthetic heads: enough to find their tumours."""
    folder = tmp_path_factory.mktemp("run")
    custom_nets.train(cohort, folder, overlays=[TINY], steps_per_epoch=70, learning_rate=0.04)
    return folder


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "cases" / "head")


@pytest.fixture
def segment(tiny_run, tmp_path):
    """Segments into tmp_path/out with the tiny weights."""

    def segment(cases, output="out", **options):
        return custom_nets.segment(cases, tmp_path / output, **{"weights": tiny_run, **options})

    return segment


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """A command run in this process would point all later logging at one test's captured output."""
    monkeypatch.setattr("logging.config.fileConfig", lambda *_, **__: None)
