"""Files that only look like a partial checkpoint, or like the newest one, and what users do between launches."""

import errno
import os
import pickle

import pytest

from ansible_collections.muster.train.plugins.module_utils._checkpoints import copying
from tests.unit.checkpoints import saves
from tests.unit.checkpoints.saves import files_in

MIB = 1 << 20


def test_a_folder_of_logs_that_is_named_like_a_save_stays(job):
    job.launch("a")
    log = saves.write(job.output("a") / "epoch_1/train.log", b"loss 3")
    job.restart()
    assert log.exists()


@pytest.mark.parametrize("run", ["gpt2-steps1000-lr3", "step1_finetuning"])
def test_a_folder_that_is_named_after_its_settings_is_not_one_checkpoint(job, run):
    job.launch("a")
    folder = job.output("a") / run
    notes = saves.write(folder / "notes.txt", b"mine")
    saves.trainer([folder], 10)
    saves.trainer([folder], 20, until="trainer_state.json")
    assert job.restart() == f"{run}/checkpoint-10"
    assert sorted(os.listdir(folder)) == ["checkpoint-10", notes.name]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("done.json", b""),
        ("args.json", b"{'lr': 0.1}"),
        ("scaler.pkl", pickle.dumps([1], 4)[:-1] + b"\xff\xff an array, as joblib puts it in."),
    ],
)
def test_an_odd_file_of_the_users_does_not_make_a_checkpoint_partial(job, name, data):
    job.launch("a")
    saves.trainer(job.outputs, 10)
    saves.write(job.output("a") / "checkpoint-10" / name, data)
    assert job.restart() == "checkpoint-10"


def test_a_file_called_metadata_is_no_checkpoint(job):
    job.launch("a")
    saves.write(job.output("a") / "data/.metadata", b"rows: 5")
    assert job.restart() is None


def test_a_script_that_borrows_the_trainers_names_keeps_its_checkpoints(job):
    job.launch("a")
    for step in (10, 20):
        saves.trainer(job.outputs, step, until="trainer_state.json")
    job.restart()
    assert sorted(os.listdir(job.output("a"))) == ["checkpoint-10", "checkpoint-20"]


@pytest.mark.parametrize("last", ["weights in a new folder", "weights in the same file", "an unknown format"])
def test_what_a_job_has_left_when_it_succeeded_is_never_moved(job, last):
    job.launch("a")
    if last == "weights in a new folder":
        saves.trainer(job.outputs, 10)
        job.look()
        saves.trainer(job.outputs, 20, until="optimizer.pt")
    else:
        saves.single(job.output("a"), 10, "last.pt")
        job.look()
        saves.write(job.output("a") / "last.pt", saves.torch_zip(20) if "weights" in last else b"<20>")
    job.finish()
    before = files_in(job.output("a"))
    job.launch("a")
    job.restart()
    assert files_in(job.output("a")) == before


def test_a_file_that_is_saved_once_does_not_hold_back_the_saves_beside_it(job):
    job.launch("a")
    saves.write(job.output("a") / "weights.pt", saves.torch_zip(0))
    seen = []
    for step in (10, 20, 30, 40, 50):
        saves.single(job.output("a"), step, "model.pt")
        seen.append(job.look())
    assert seen == [10, 10, 30, 40, 50]


def test_an_extra_file_in_one_checkpoint_does_not_hold_back_all_later_ones(job):
    job.launch("a")
    saves.trainer(job.outputs, 10)
    saves.write(job.output("a") / "checkpoint-10/ema.pt", saves.torch_zip(10))
    job.look()
    for step in (20, 30):
        saves.trainer(job.outputs, step)
    assert job.restart() == "checkpoint-30"


@pytest.mark.parametrize("name", ["scores.json", "merged.bin"])
@pytest.mark.parametrize("step", [10, 20])
def test_a_file_that_is_added_to_a_checkpoint_changes_nothing(job, name, step):
    job.launch("ab")
    for each in (10, 20):
        saves.trainer(job.outputs, each, padding=MIB)
    job.restart()
    added = saves.write(job.output("a") / f"checkpoint-{step}" / name, b"{}")
    job.look()
    assert job.restart() == "checkpoint-20"
    assert added.exists()
    assert (job.output("b") / "checkpoint-20/optimizer.pt").exists()


def test_a_file_that_comes_late_does_not_cost_a_copy(job):
    job.launch("a")
    saves.trainer(job.outputs, 10, padding=MIB, until="rng_state_0.pth")
    job.look()
    saves.write(job.output("a") / "checkpoint-10/rng_state_0.pth", saves.torch_zip(10))
    job.look()
    assert job.status.kept_bytes < MIB


def test_the_checkpoints_of_an_earlier_run_of_another_size_stay(job):
    saves.trainer([job.output("a")], 900)
    saves.trainer([job.output("a")], 950)
    job.launch("ab")
    saves.trainer(job.outputs, 10)
    job.look()
    job.restart()
    assert (job.output("a") / "checkpoint-900").exists()


@pytest.mark.parametrize("was_resumed", [False, True])
@pytest.mark.parametrize("change", ["delete the optimizer", "edit the config", "use one node"])
def test_a_checkpoint_that_the_user_has_changed_is_taken_as_it_is(job, change, was_resumed):
    job.launch("ab")
    saves.trainer(job.outputs, 10)
    job.restart() if was_resumed else job.look()
    job.finish()
    if change == "delete the optimizer":
        (job.output("a") / "checkpoint-10/optimizer.pt").unlink()
    elif change == "edit the config":
        saves.write(job.output("a") / "checkpoint-10/config.json", b'{"dropout": 0}')
    own = {name: data for name, data in files_in(job.output("a")).items() if "rng" not in name}

    assert job.launch("a" if change == "use one node" else "ab") == "checkpoint-10"
    assert all(own.items() <= files_in(folder).items() for folder in job.outputs)


def test_a_job_on_one_node_leaves_its_shard_of_an_earlier_job_in_place(job):
    job.launch("ab")
    saves.dcp(job.outputs, 10)
    job.look()
    job.finish()
    before = files_in(job.output("a"))
    assert job.launch("a", name="inspect") is None
    assert files_in(job.output("a")) == before


def test_a_step_that_counts_within_its_epoch_is_no_setback(job):
    job.launch("a")
    saves.write(job.output("a") / "ckpt.pt", saves.torch_zip(1, epoch=0, step=900))
    job.restart()
    saves.write(job.output("a") / "ckpt.pt", saves.torch_zip(2, epoch=1, step=100))
    assert (job.look(), job.status.setback) == (100, None)


def test_a_model_that_the_script_downloads_is_no_checkpoint(job):
    job.has_source = True
    job.launch("a")
    stripped = saves.torch_zip(1, epoch=-1, optimizer=None, train_args={"optimizer": "SGD", "epochs": 500})
    saves.write(job.source("a") / "yolov8n.pt", stripped)
    assert job.restart() is None


def test_a_model_that_job_setup_downloads_is_no_checkpoint_on_a_spare_either(job):
    job.has_source = True
    for host in "ab":
        saves.single(job.source(host), 840000, "pretrained.ckpt")
    assert job.launch("ab", self_heal=True) is None
    assert job.restart() is None
    saves.single(job.output("a"), 10)
    job.look()
    saves.single(job.source("s"), 840000, "pretrained.ckpt")
    assert job.heal("sb") == "ckpt.pt"


def test_a_checkpoint_fails_no_job_whose_quota_is_used_up(job, monkeypatch):
    def refuse(*_arguments):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    saves.single(job.output("a"), 10)
    monkeypatch.setattr(os, "fsync", refuse)
    assert job.launch("a") == "ckpt.pt"
    assert job.restart() == "ckpt.pt"
    assert "Disk quota exceeded" in " ".join(job.status.notes)


def test_a_partial_checkpoint_on_a_read_only_disk_fails_no_job(job, monkeypatch):
    def rename(source, target, real=os.rename):
        if "/out/" in str(source):
            raise OSError(errno.EROFS, "Read-only file system")
        real(source, target)

    saves.trainer([job.output("a")], 10)
    saves.trainer([job.output("a")], 20, until="optimizer.pt")
    monkeypatch.setattr(os, "rename", rename)
    assert job.launch("a") == "checkpoint-10"
    assert "checkpoint-20 could not be set aside: Read-only file system" in " ".join(job.status.notes)


def test_nodes_without_room_for_all_shards_resume_from_their_own(job, monkeypatch):
    job.launch()
    for rank, folder in enumerate(job.outputs):
        saves.single(folder, 10, f"step-10-rank{rank}.pt", padding=MIB)
    job.look()
    monkeypatch.setattr(copying, "spare_bytes", lambda _folder: MIB)
    assert job.restart() == "step-10-rank0.pt"
    assert [os.listdir(folder) for folder in job.outputs] == [[f"step-10-rank{rank}.pt"] for rank in range(3)]


def test_a_linked_folder_that_a_pattern_names_is_looked_after_and_stays_a_link(job, tmp_path):
    (tmp_path / "scratch").mkdir()
    job.output("a").mkdir(parents=True)
    (job.output("a") / "saves").symlink_to(tmp_path / "scratch")
    job.launch("a", checkpoints=["saves/*.pt"])
    saves.single(tmp_path / "scratch", 10)
    job.look()
    saves.single(tmp_path / "scratch", 20, torn=True)
    assert job.restart() == "saves/ckpt.pt"
    assert saves.step_in(tmp_path / "scratch/ckpt.pt") == 10
    assert os.listdir(job.output("a")) == ["saves"]


def test_results_with_a_step_do_not_go_before_the_checkpoint_with_the_optimizer(job):
    job.launch("a")
    saves.single(job.output("a"), 10)
    saves.write(job.output("a") / "predictions.pt", saves.torch_zip(10, step=10))
    assert job.restart() == "ckpt.pt"


def test_a_broken_file_that_was_there_before_the_job_stays_at_its_restarts(job):
    path = saves.single(job.output("a"), 10, "old/ckpt.pt", torn=True)
    job.launch("a")
    job.restart()
    assert path.exists()


def test_a_save_that_another_process_is_writing_stays_where_it_is(job):
    saves.single(job.output("a"), 10)
    job.launch("a", name="evaluate")
    path = saves.single(job.output("a"), 20, torn=True)
    with path.open("ab") as file:
        job.restart()
        assert os.path.samestat(path.stat(), os.fstat(file.fileno()))


def test_no_copy_is_kept_of_what_a_job_has_deleted_before_it_succeeded(job):
    job.launch("ab", self_heal=True)
    path = saves.single(job.output("a"), 10, padding=MIB)
    job.look()
    path.unlink()
    job.finish()
    assert (job.status.newest, job.status.kept_bytes) == (None, 0)


def test_what_a_killed_keeper_has_left_is_neither_kept_nor_passed_on(job):
    orphan = saves.write(job.vault("a") / "versions/0123/parts/0/ckpt.pt", bytes(MIB))
    job.launch("ab")
    saves.trainer(job.outputs, 10)
    saves.write(job.output("a") / f"checkpoint-10/optimizer.pt{copying.DRAFT}", b"half")
    job.look()
    job.restart()
    assert not orphan.exists()
    assert not list(job.output("b").rglob(f"*{copying.DRAFT}"))


def test_a_full_disk_does_not_cost_the_links_that_take_no_room(job, monkeypatch):
    job.launch("a")
    path = saves.single(job.output("a"), 10, "step-10.pt", padding=MIB)
    job.look()
    monkeypatch.setattr(copying, "spare_bytes", lambda _folder: -1)
    job.look()
    assert (path.stat().st_nlink, job.status.notes) == (2, ())


def test_a_model_and_an_optimizer_in_folders_of_their_own_are_one_checkpoint(job):
    job.launch("ab")
    for name in ("model", "optim"):
        saves.dcp(job.outputs, 10, f"gpt_step_10/{name}")
    assert job.restart() == "gpt_step_10"
    assert sorted(os.listdir(job.output("b") / "gpt_step_10")) == ["model", "optim"]


def test_a_dcp_folder_that_the_user_has_copied_in_is_whole_whatever_the_order_of_its_times(job):
    saves.dcp([job.output("a")] * 2, 10, ranks=[0])
    saves.dcp([job.output("a")] * 2, 10, ranks=[1], finish=False)
    assert job.launch("a") == "state"
