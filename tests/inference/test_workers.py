"""Several studies at once."""

import threading

import pytest
import torch

from custom_nets import InputError
from custom_nets.core import resources
from custom_nets.handlers import LabelHandler
from custom_nets.inference import FuseSamplesd, ReadScand
from tests.support import write_cohort


@pytest.fixture
def four_cores():
    threads = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    assert torch.get_num_threads() == 4
    torch.set_num_threads(threads)


def test_the_files_do_not_depend_on_the_number_of_workers(segment, cohort, tmp_path):
    one, three = (segment(cohort, f"by-{workers}", workers=workers) for workers in (1, 3))
    assert one == three  # In the cohort's order, and with the digest of each file.
    with pytest.raises(InputError, match="--workers is 0"):
        segment(cohort, workers=0)


@pytest.mark.parametrize(
    ("membership", "files", "workers"),
    [
        ("0::/job", {"job/cpu.max": "max 100000", "job/memory.max": "max"}, 3),
        ("0::/job/step", {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/job", {"job/memory.max": str(3 << 30)}, 1),
        ("2:cpu,cpuacct:/job", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "50000"}, 1),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": str(7 << 30)}, 2),
    ],
)
def test_the_default_heeds_the_limits_of_a_container(
    segment, cohort, tmp_path, monkeypatch, four_cores, membership, files, workers
):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_HIERARCHIES", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 64 << 30}))
    threads, read = set(), ReadScand.__call__
    monkeypatch.setattr(ReadScand, "__call__", lambda *given: threads.add(threading.get_ident()) or read(*given))
    segment(cohort, report=False)
    assert len(threads) == workers


def test_an_interruption_abandons_the_studies_in_progress_and_loses_nothing(segment, tmp_path, monkeypatch):
    cases, fused, threads = write_cohort(tmp_path / "cases", range(5)), [], set(threading.enumerate())
    fuse, write = FuseSamplesd.__call__, LabelHandler.write

    def interrupt_the_second(handler, data):
        write(handler, data)
        if data["study"].case == "BraTS-GLI-00001-000":
            raise KeyboardInterrupt

    monkeypatch.setattr(FuseSamplesd, "__call__", lambda *given: fused.append(1) or fuse(*given))
    with monkeypatch.context() as patch:
        patch.setattr(LabelHandler, "write", interrupt_the_second)
        with pytest.raises(KeyboardInterrupt):
            segment(cases, workers=2, report=False)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".gliomaseg", "BraTS-GLI-00000-000"]
    assert not [thread for thread in set(threading.enumerate()) - threads if not thread.daemon]
    fused.clear()
    assert (len(segment(cases, workers=2, report=False)), len(fused)) == (5, 4)
