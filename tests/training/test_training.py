import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import custom_nets
from custom_nets import InputError
from custom_nets.networks import load_ensemble
from custom_nets.studies.study import Study
from custom_nets.training.folds import Folds
from tests.support import (
    BRATS,
    ORIGINALS,
    TINY,
    bundle_command,
    needs_real_data,
    read_csv,
    run_in_two_processes,
    small_head,
    write_cohort,
    write_study,
)


def train(cases, folder, **options):
    return custom_nets.train(cases, folder, overlays=[TINY], **options)


def tensors(weights):
    return {name: tensor for name, tensor in load_ensemble(weights).state_dict().items() if name != "_extra_state"}


def test_a_run_learns_and_keeps_its_curves(tiny_run):
    rows = read_csv(tiny_run / "curves.csv")
    assert [(row["epoch"], row["member"]) for row in rows] == [("1", "0"), ("1", "1"), ("2", "0"), ("2", "1")]
    assert all(float(row["dice_WT"]) > 0.8 and float(row["dice_ET"]) > 0.6 for row in rows[2:])
    board = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    assert board.Scalars("member_1/dice_TC")[-1].value == pytest.approx(float(rows[-1]["dice_TC"]))
    assert len(board.Scalars("loss")) == 280


def test_a_killed_run_resumes_to_the_result_of_an_uninterrupted_one(cohort, tmp_path):
    options, killed = {"epochs": 5, "keep": "best"}, tmp_path / "killed"
    process = subprocess.Popen(
        bundle_command("training", ["train", TINY], dataset_dir=cohort, output_dir=killed, **options)
    )
    while process.poll() is None and not (
        (killed / "curves.csv").exists() and len(read_csv(killed / "curves.csv")) > 2
    ):
        time.sleep(0.002)
    process.kill(), process.wait()
    assert 0 < torch.load(killed / "checkpoint.pt")["epoch"] < 5
    resumed, whole = train(cohort, killed, workers=1, **options), train(cohort, tmp_path / "whole", **options)
    torch.testing.assert_close(tensors(resumed), tensors(whole), atol=0, rtol=0)
    assert read_csv(killed / "curves.csv") == read_csv(tmp_path / "whole" / "curves.csv")


def test_workers_do_not_run_the_users_script_again(cohort, tmp_path):
    options = {"overlays": [TINY], "epochs": 1, "steps_per_epoch": 1, "workers": 1}
    script = tmp_path / "script.py"
    script.write_text(f"import custom_nets\nprint('started')\ncustom_nets.train({str(cohort)!r}, 'run', **{options})")
    printed = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True, timeout=300)
    assert printed.count("started") == 1


def test_a_run_of_format_1_still_resumes(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", tmp_path / "run")
    first = read_csv(run / "curves.csv")
    train(run / "cases", run, epochs=2)
    rows = read_csv(run / "curves.csv")
    assert (rows[:2], [row["epoch"] for row in rows[2:]]) == (first, ["2", "2"])


def test_a_run_is_never_continued_with_other_cases_or_settings_nor_weights_replaced(tmp_path):
    cases, run = write_cohort(tmp_path / "cases", (1, 2)), tmp_path / "run"
    weights = train(cases, run, epochs=1).read_bytes()
    with pytest.raises(InputError, match="another batch_size"):
        train(cases, run, batch_size=2)
    write_study(cases / "BraTS-GLI-00001-000", seed=3)
    with pytest.raises(InputError, match="another set of cases"):
        train(cases, run)
    assert len(list(run.glob("cache/*.npy"))) == 3
    (run / "checkpoint.pt").unlink()
    with pytest.raises(InputError, match="no run to resume"):
        train(cases, run)
    assert (run / "model.pt").read_bytes() == weights


def test_a_damaged_cache_is_rebuilt(cohort, tmp_path):
    train(cohort, tmp_path, epochs=1)
    content = (entry := next(tmp_path.glob("cache/*.npy"))).read_bytes()
    entry.write_bytes(content[:999])
    train(cohort, tmp_path)
    assert entry.read_bytes() == content


def test_every_bad_case_is_named_before_the_first_step(tmp_path):
    cases = write_cohort(tmp_path / "cases", (1,))
    write_study(cases / "unlabelled", seg=None)
    write_study(cases / "no_t2", T2=None)
    write_study(cases / "moved", seg=np.roll(small_head()["seg"], 14, axis=0))
    with pytest.raises(InputError) as error:
        train(cases, tmp_path / "run", label_scheme="brats2023")
    assert [line.split(":")[0] for line in str(error.value).splitlines()] == ["moved", "no_t2", "unlabelled"]
    assert not list(tmp_path.glob("run/*.pt"))


def test_a_loss_that_is_no_number_stops_the_run(cohort, tmp_path):
    with pytest.raises(InputError, match="the loss of member"):
        train(cohort, tmp_path, learning_rate=1e38)
    assert not (tmp_path / "model.pt").exists()


@pytest.mark.parametrize(("share", "batches"), [(0, 10), (0.3, 7), (1, 0)])
def test_the_statistics_are_frozen_for_the_last_share(cohort, tmp_path, share, batches):
    state = tensors(train(cohort, tmp_path, epochs=1, steps_per_epoch=10, frozen_share=share))
    assert {int(count) for name, count in state.items() if name.endswith("num_batches_tracked")} == {batches}


def test_fine_tuning_resumes_after_the_shipped_weights_have_changed(cohort, tiny_run, tmp_path):
    shipped = tmp_path / "bundle" / "models"
    shipped.mkdir(parents=True)
    shutil.copy(tiny_run / "model.pt", shipped)
    train(cohort, tmp_path / "run", finetune=True, bundle_root=shipped.parent, epochs=1)
    train(cohort, tmp_path / "run", finetune=True, epochs=2)
    assert [row["epoch"] for row in read_csv(tmp_path / "run" / "curves.csv")] == ["1", "1", "2", "2"]


def test_fine_tuning_starts_from_the_weights(cohort, tiny_run, tmp_path):
    before, after = (load_ensemble(w) for w in (tiny_run, train(cohort, tmp_path, weights=tiny_run, learning_rate=0)))
    torch.testing.assert_close(list(after.parameters()), list(before.parameters()), atol=0, rtol=0)
    assert len(after.training_record["runs"]) == 2
    # The starting weights know these patients, so none of them is held out.
    assert [bool(read_csv(run / "curves.csv")[-1]["dice_WT"]) for run in (tiny_run, tmp_path)] == [True, False]
    train(cohort, tmp_path / "choosing", weights=tiny_run, keep="best", epochs=1)
    assert read_csv(tmp_path / "choosing" / "curves.csv")[-1]["dice_WT"]
    moved = load_ensemble(train(cohort, tmp_path / "moved", weights=tiny_run, learning_rate=0.1))
    assert all(
        not torch.equal(*(m.network.head.logits.weight for m in pair))
        for pair in zip(moved.members, before.members, strict=True)
    )


@pytest.mark.parametrize("option", [{"patch_size": [22] * 3}, {"workers": -1}, {"learning_rate": -1}, {"epochs": "x"}])
def test_a_bad_option_is_named(cohort, tmp_path, option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} is"):
        train(cohort, tmp_path, **option)


@needs_real_data
def test_three_editions_are_learned_from_as_they_lie(tmp_path):
    for case in BRATS:
        (tmp_path / case).symlink_to(ORIGINALS / case)
    train(tmp_path, tmp_path / "run", epochs=1, folds=0)
    volumes = sorted(np.load(entry)["voxels"].tolist() for entry in tmp_path.glob("run/cache/*.npz"))
    assert volumes == [[57305, 44469, 32731], [80396, 27568, 18255], [218461, 28127, 21524]]


def test_folds_keep_a_patient_together_and_spread_the_grades():
    studies = [
        Study(f"{n}-{visit}", patient=str(n), grade="LGG" if n < 5 else "HGG") for n in range(20) for visit in "ab"
    ]
    left_out = [[item.study for item in Folds(lambda: studies, 5) if item.left_out_by(member)] for member in range(5)]
    assert sorted(study.case for fold in left_out for study in fold) == sorted(study.case for study in studies)
    for fold in left_out:
        assert (len(fold), len({s.patient for s in fold}), sum(s.grade == "LGG" for s in fold)) == (8, 4, 2)


def test_two_processes_under_slurm_share_the_cache_and_the_validation(cohort, tmp_path, monkeypatch):
    """As in the manual's script, Slurm has one task on the node, and that task is torchrun."""
    slurm = {
        "JOB_ID": "7",
        "PROCID": "0",
        "LOCALID": "0",
        "NTASKS": "1",
        "JOB_NODELIST": "localhost",
        "JOB_NUM_NODES": "1",
    }
    with monkeypatch.context() as patch:
        for name, value in slurm.items():
            patch.setenv(f"SLURM_{name}", value)
        done = run_in_two_processes(
            bundle_command(
                "training",
                ["train", TINY, "multi_gpu_train"],
                dataset_dir=cohort,
                output_dir=tmp_path / "two",
                frozen_share=1,
            )
        )
    assert done.returncode == 0, done.stderr
    two, one = tensors(tmp_path / "two"), tensors(train(cohort, tmp_path / "one", frozen_share=1))
    # The first process sees the batches of a run on its own, so only the second's gradients can move the kernels.
    assert not torch.equal(two[kernel := "members.0.network.encoder.0.0.linear.weight"], one[kernel])
    # Each member's one held-out case was in another process, and each case was checked by one process only.
    assert [bool(row["dice_WT"]) for row in read_csv(tmp_path / "two" / "curves.csv")] == [True] * 4
    assert done.stderr.count("the brain measures only") == 3
    with pytest.raises(InputError, match="another number of processes"):
        train(cohort, tmp_path / "two", epochs=3, frozen_share=1)


def test_members_side_by_side_learn_what_they_learn_in_turn(cohort, tmp_path):
    threads, results = torch.get_num_threads(), []
    try:
        for cores in (1, 2):
            torch.set_num_threads(cores)
            results.append(tensors(train(cohort, tmp_path / str(cores))))
            assert torch.get_num_threads() == cores
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*results, atol=0, rtol=0)
