"""The space that our copies take, and the files that we must leave alone."""

import os
import shutil
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._checkpoints import copying, finder
from ansible_collections.muster.train.plugins.module_utils._checkpoints.model import Action, File, Part
from ansible_collections.muster.train.plugins.module_utils._checkpoints.scene import Moment
from tests.unit.checkpoints import saves

MIB = 1 << 20


def test_copies_are_bounded_and_those_on_other_nodes_are_pruned(job):
    job.launch(self_heal=True)
    saves.single(job.output("a"), 1, padding=MIB)
    job.restart()
    for step in range(2, 12):
        saves.single(job.output("a"), step, padding=MIB)
        job.look()
    assert [len(list(job.vault(host).glob("versions/*/parts/0/ckpt.pt"))) for host in "abc"] == [2, 2, 0]
    assert [os.listdir(folder) for folder in job.outputs] == [["ckpt.pt"], [], []]
    assert job.status.kept_bytes // MIB == 4
    assert job.status.newest.hosts == ("a", "b")


def test_a_numbered_checkpoint_is_kept_at_no_cost_and_outlasts_the_scripts_own_pruning(job):
    job.launch("a")
    saves.trainer(job.outputs, 10, padding=4 * MIB)
    job.look()
    assert job.status.kept_bytes < MIB
    written = (job.output("a") / "checkpoint-10/optimizer.pt").stat()
    shutil.rmtree(job.output("a") / "checkpoint-10")
    assert job.restart() == "checkpoint-10"
    for name in ("optimizer.pt", "config.json"):
        assert (job.output("a") / "checkpoint-10" / name).stat().st_mode == written.st_mode
    assert (job.output("a") / "checkpoint-10/optimizer.pt").stat().st_mtime == written.st_mtime


def test_a_job_that_has_ended_keeps_no_double_of_its_last_checkpoint(job):
    job.launch("a")
    for step in (10, 20):
        saves.single(job.output("a"), step, padding=MIB)
        job.look()
    job.finish()
    assert job.status.kept_bytes == 0
    assert job.status.newest.step == 20


def test_a_job_without_checkpoints_leaves_nothing(job):
    job.launch()
    job.look()
    job.finish()
    assert [[path.name for path in folder.parent.rglob("*")] for folder in job.outputs] == [["out"]] * 3


def test_no_copy_takes_the_room_of_the_next_save_and_copies_give_way_on_a_full_disk(job, monkeypatch):
    job.launch("ab", self_heal=True)
    saves.single(job.output("a"), 10, padding=MIB)
    job.look()
    monkeypatch.setattr(copying, "spare_bytes", lambda _folder: MIB)
    saves.single(job.output("a"), 20, padding=MIB)
    assert job.look() == 20
    assert "a: no good copy of ckpt.pt is kept: there is no room" in " ".join(job.status.notes)
    assert "ckpt.pt lacks a copy. b: there is no room" in " ".join(job.status.notes)
    monkeypatch.setattr(copying, "spare_bytes", lambda _folder: -1)
    job.look()
    assert job.status.kept_bytes == 0


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("checkpoint-10/weights.bin", b"a format of the user's own"),
        ("ckpt.pt", b"\x80\x02 as torch saved before 1.6"),
        ("global_step5/mp_rank_00_model_states.pt", saves.torch_zip(5)),
    ],
)
def test_what_cannot_be_told_is_left_alone_and_called_unknown(job, name, data):
    job.launch()
    path = saves.write(job.output("a") / name, data)
    assert job.restart() is None
    assert path.read_bytes() == data
    assert "is whole is unknown" in job.status.notes[0]


@pytest.mark.parametrize("name", ["tokens.pt", "tmp-checkpoint-10/optimizer.pt", "ckpt.tmp.pt", "samples/step_1/a.png"])
@pytest.mark.parametrize("data", [saves.torch_zip(1), b"PK"])
def test_other_files_are_no_checkpoints(job, name, data):
    job.launch()
    path = saves.write(job.output("a") / name, data)
    assert job.restart() is None
    assert path.exists()
    assert job.status.notes == ()


def test_the_checkpoint_with_an_optimizer_goes_before_later_weights_and_the_best_so_far(job):
    job.launch()
    saves.single(job.output("a"), 10)
    saves.single(job.output("a"), 10, "best.pt")
    saves.write(job.output("a") / "model.pt", saves.torch_zip(10))
    assert job.restart() == "ckpt.pt"


def test_a_link_and_a_note_that_name_the_checkpoint_travel_with_it(job):
    job.launch()
    saves.dcp(job.outputs, 20, "step-20")
    (job.output("a") / "latest").symlink_to("step-20")
    saves.write(job.output("a") / "latest_checkpointed_iteration.txt", b"20\n")
    job.restart()
    assert saves.step_in(job.output("c") / "latest/__0_0.distcp") == 20
    assert (job.output("c") / "latest_checkpointed_iteration.txt").read_text() == "20\n"


def test_a_second_job_in_the_same_folder_leaves_the_first_ones_save_alone(job, other_job):
    job.launch("a")
    saves.trainer(job.outputs, 10, until="trainer_state.json")
    assert other_job.launch("a", name="evaluate") is None
    assert (job.output("a") / "checkpoint-10").exists()
    assert "in use by the job job" in other_job.status.notes[0]


def test_a_pattern_makes_any_format_a_checkpoint_once_its_writer_has_let_go(job):
    job.launch(checkpoints=["state-*.dat"])
    saves.single(job.output("a"), 99)
    path = saves.write(job.output("a") / "state-1.dat", b"<1>")
    with path.open("ab"):
        job.look()
        assert job.status.newest is None
    job.look()
    saves.write(job.output("a") / "state-2.dat", b"<2")
    assert job.restart() == "state-1.dat"
    assert os.listdir(job.output("c")) == ["state-1.dat"]
    assert "state-2.dat is whole is unknown" in job.status.notes[0]

    saves.write(job.output("a") / "state-2.dat", b"<2>")
    assert job.restart(Moment.FINISHED) == "state-2.dat"


@pytest.mark.parametrize(
    "files",
    [
        {"../escaped": File(1, 1)},
        {"/escaped": File(1, 1)},
        {"door": File(1, 1, link=".."), "door/escaped": File(1, 1)},
    ],
)
def test_no_name_from_a_peer_leads_out_of_the_folder(job, tmp_path, files):
    def forge(errand):
        if errand.action is Action.FETCH:
            object.__setattr__(errand, "version", replace(errand.version, parts=(Part("a", 0, files),)))

    job.launch(resume_args=["--resume"])
    saves.single(job.output("a"), 10)
    job.before_errand = forge
    job.restart()
    assert "names a file outside its folder" in str(job.director.cause)
    assert list(tmp_path.rglob("escaped")) == []


def test_a_crowded_folder_is_listed_once_and_few_of_its_files_are_opened(job, monkeypatch):
    job.launch("a")
    (job.output("a") / "samples").mkdir()
    for number in range(3000):
        (job.output("a") / f"samples/{number}.pt").touch()
        saves.single(job.output("a"), number, f"step-{number}.pt")
    for folder in (job.output("a") / "samples", job.output("a")):
        os.utime(folder, (1, 1))
    calls = []
    for name in ("_list", "_inspect"):
        real = getattr(finder.Finder, name)
        monkeypatch.setattr(finder.Finder, name, lambda self, path, real=real: calls.append(path) or real(self, path))
    assert [job.look(), job.look()] == [2999] * 2
    assert calls.count("samples") == 1
    assert len(calls) < 20
