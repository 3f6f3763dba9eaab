"""What the ranks find after a crash, on disks of their own and on a shared one."""

import os
import shutil

import pytest

from ansible_collections.muster.train.plugins.module_utils._checkpoints.model import Action
from ansible_collections.muster.train.plugins.module_utils._checkpoints.scene import Moment
from tests.unit.checkpoints import saves
from tests.unit.checkpoints.saves import files_in


def set_aside(job, host):
    return sorted(str(path).partition("before-attempt-")[2] for path in job.vault(host).glob("aside/*/*"))


@pytest.fixture(params=["own disks", "shared"])
def anywhere(request, job):
    job.shared = request.param == "shared"
    return job


LAYOUTS = {
    "trainer": (saves.trainer, "checkpoint-20", lambda folders: saves.trainer(folders, 30, until="trainer_state.json")),
    "deepspeed": (saves.deepspeed, "global_step20", lambda folders: saves.deepspeed(folders, 30, finish=False)),
    "accelerate": (saves.accelerate, "step_20", lambda folders: saves.accelerate(folders, 30, finish=False)),
    "dcp": (saves.dcp, "state", lambda folders: saves.dcp(folders, 30, ranks=[1], finish=False)),
    "torch.save": (
        lambda folders, step: saves.single(folders[0], step),
        "ckpt.pt",
        lambda folders: saves.single(folders[0], 30, torn=True),
    ),
    "lightning": (
        lambda folders, step: saves.single(folders[0], step, f"logs/version_0/epoch=0-step={step}.ckpt"),
        "logs/version_0/epoch=0-step=20.ckpt",
        lambda folders: saves.single(folders[0], 30, "logs/version_0/epoch=0-step=30.ckpt", torn=True),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_after_a_kill_in_a_save_every_node_has_the_last_whole_checkpoint_and_nothing_later(anywhere, layout):
    job, (save, name, save_partly) = anywhere, LAYOUTS[layout]
    assert job.launch() is None
    for step in (10, 20):
        save(job.outputs, step)
        job.look()
    whole = {path: data for folder in job.outputs for path, data in files_in(folder).items() if "10" not in path}
    save_partly(job.outputs)
    job.look()
    assert job.status.newest.layout == layout

    assert job.restart() == name
    for folder in job.outputs:
        assert {path: data for path, data in files_in(folder).items() if "10" not in path} == whole
    assert any(set_aside(job, host) for host in job.hosts)
    assert any("was set aside" in note for note in job.status.notes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_spare_in_the_place_of_the_master_gets_the_checkpoint_and_so_does_the_next(job, layout):
    save, name, _partly = LAYOUTS[layout]
    job.launch(self_heal=True)
    save(job.outputs, 20)
    job.look()
    whole = {path: data for folder in job.outputs for path, data in files_in(folder).items()}

    for hosts in ("sbc", "stu", "vtu"):
        assert job.heal(hosts) == name
        assert [files_in(folder) for folder in job.outputs] == [whole] * 3
        job.look()


def test_a_save_that_no_look_has_seen_is_resumed_from(anywhere):
    anywhere.launch()
    saves.trainer(anywhere.outputs, 10)
    assert anywhere.restart() == "checkpoint-10"
    assert anywhere.status.resumed.step == 10


@pytest.mark.parametrize("until", ["config.json", "model.safetensors", "optimizer.pt", "rng_state_2.pth"])
def test_a_trainer_that_is_killed_at_any_point_of_a_save_loses_only_that_one(anywhere, until):
    job = anywhere
    job.launch()
    saves.trainer(job.outputs, 10)
    job.look()
    (job.output("a") / "checkpoint-20").mkdir()
    saves.trainer(job.outputs, 20, until=until)
    assert job.restart() == "checkpoint-10"
    assert [os.listdir(folder) for folder in job.outputs] == [["checkpoint-10"]] * 3


def test_a_partial_first_checkpoint_is_set_aside_and_the_output_folder_is_empty(anywhere):
    anywhere.launch()
    saves.trainer(anywhere.outputs, 10, until="trainer_state.json")
    assert anywhere.restart() is None
    assert os.listdir(anywhere.output("a")) == []
    assert set_aside(anywhere, "a") == ["2/checkpoint-10"]


def test_shards_of_different_saves_are_never_combined(job):
    job.launch()
    saves.dcp(job.outputs, 10)
    job.look()
    saves.dcp(job.outputs, 20)
    saves.dcp(job.outputs, 30, ranks=[1], finish=False)
    job.restart()
    assert {saves.step_in(shard) for folder in job.outputs for shard in folder.glob("state/*.distcp")} == {10}


def test_a_save_that_begins_between_the_survey_and_the_copy_is_not_taken_for_whole(job):
    job.launch()
    saves.single(job.output("a"), 10)
    job.look()
    saves.single(job.output("a"), 20)
    job.before_errand = lambda errand: errand.action is Action.KEEP and saves.single(job.output("a"), 30, torn=True)
    assert job.look() == 10


def test_a_model_is_not_resumed_with_the_optimizer_of_the_save_before(anywhere):
    job = anywhere
    job.launch()
    for name in ("model.pt", "optimizer.pt"):
        saves.write(job.output("a") / name, saves.torch_zip(10))
    job.look()
    saves.write(job.output("a") / "model.pt", saves.torch_zip(20))
    job.look()
    assert job.restart() == "model.pt"
    assert {saves.step_in(path) for folder in job.outputs for path in folder.iterdir()} == {10}


def test_nodes_that_save_their_own_state_under_one_name_each_keep_theirs(job):
    job.launch(self_heal=True)
    for rank, folder in enumerate(job.outputs):
        saves.write(folder / "ckpt.pt", saves.torch_zip(100 + rank, step=10))
    job.look()
    job.heal("asc")
    assert [saves.step_in(folder / "ckpt.pt") for folder in job.outputs] == [100, 101, 102]


def test_a_lost_node_is_not_missed_where_all_have_saved_the_same(job):
    job.launch()
    for folder in job.outputs:
        saves.single(folder, 60)
    job.look()
    assert job.heal("sbc") == "ckpt.pt"
    assert saves.step_in(job.output("s") / "ckpt.pt") == 60


def test_a_job_that_shrinks_and_grows_goes_on_from_the_shards_of_each_size(job):
    job.launch(self_heal=True)
    for step, hosts in ((10, "ac"), (20, "acde"), (30, "dce")):
        shards = len(job.hosts)
        saves.dcp(job.outputs, step)
        job.look()
        assert job.heal(hosts) == "state"
        for folder in job.outputs:
            assert [saves.step_in(folder / f"state/__{rank}_0.distcp") for rank in range(shards)] == [step] * shards


def test_a_checkpoint_whose_copy_was_under_way_gives_way_to_the_one_before(job):
    job.launch(self_heal=True)
    saves.trainer(job.outputs, 10)
    job.look()
    saves.trainer(job.outputs, 20)
    job.before_errand = lambda errand: errand.action is Action.FETCH and 1 / 0
    with pytest.raises(ZeroDivisionError):
        job.look()
    job.before_errand = lambda _errand: None

    assert job.heal("sbc") == "checkpoint-10"
    assert [os.listdir(folder) for folder in job.outputs] == [["checkpoint-10"]] * 3
    assert "checkpoint-20 could not be used: no node of the job has the part that a wrote" in " ".join(job.status.notes)


def test_without_a_copy_the_job_ends_with_a_cause_and_nothing_is_moved(job):
    job.launch()
    saves.trainer(job.outputs, 10)
    job.look()
    before = files_in(job.output("b"))
    assert job.heal("sbc") is None
    assert "checkpoint-10 cannot be put together: no node of the job has the part that a wrote" in str(
        job.director.cause
    )
    assert files_in(job.output("b")) == before


@pytest.mark.parametrize("hosts", ["sbc", "bsc"])
def test_a_copy_that_has_decayed_on_its_disk_is_not_used(job, hosts):
    job.launch(self_heal=True)
    for step in (10, 20):
        saves.single(job.output("a"), step, f"step-{step}.pt")
        job.look()
    (copy,) = job.vault("b").glob("versions/*/parts/0/step-20.pt")
    status = copy.stat()
    copy.write_bytes(copy.read_bytes().replace(b"<20>", b"<21>"))
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert job.heal(hosts) == "step-10.pt"


def test_a_restart_from_nothing_does_not_destroy_the_better_checkpoint(anywhere):
    job = anywhere
    job.launch()
    saves.single(job.output("a"), 200)
    job.look()
    job.restart()
    for step in (50, 100, 150):
        saves.single(job.output("a"), step)
        assert job.look() == 200
    assert job.status.setback == 150
    assert any("step 200 is kept on a" in note for note in job.status.notes)
    job.finish(Moment.STOPPED)

    job.launch(resume_args=["--resume"])
    assert [saves.step_in(folder / "ckpt.pt") for folder in job.outputs] == [200] * 3


def test_a_new_launch_that_trains_from_nothing_resumes_its_own_work_and_the_old_is_kept(job):
    job.launch()
    saves.single(job.output("a"), 200)
    job.finish()
    job.launch()
    for step in (10, 20, 30):
        saves.single(job.output("a"), step)
        job.look()
    job.restart()
    assert [saves.step_in(folder / "ckpt.pt") for folder in job.outputs] == [30] * 3
    assert 200 in map(saves.step_in, job.vault("a").glob("versions/*/parts/0/ckpt.pt"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_the_user_has_deleted_between_launches_does_not_come_back(anywhere, layout):
    job = anywhere
    job.launch(self_heal=True)
    LAYOUTS[layout][0](job.outputs, 20)
    job.restart()
    job.look()
    shutil.rmtree(job.output("a"))
    assert job.launch(resume_args=["--resume"]) is None
    assert job.director.cause is None
    assert [files_in(folder) for folder in job.outputs] == [{}] * 3


def test_the_user_goes_back_to_an_older_checkpoint_by_deleting_the_newer(anywhere):
    job = anywhere
    job.launch()
    for step in (10, 20, 30, 40):
        saves.trainer(job.outputs, step)
        job.look()
    job.finish()
    for step in (30, 40):
        shutil.rmtree(job.output("a") / f"checkpoint-{step}")
    assert job.launch() == "checkpoint-20"
    assert [sorted(os.listdir(folder)) for folder in job.outputs] == [["checkpoint-10", "checkpoint-20"]] * 3


def test_a_master_whose_clock_is_behind_still_has_the_newest(job):
    job.launch()
    saves.single(job.output("a"), 10, "step-10.pt")
    job.look()
    os.utime(saves.single(job.output("a"), 20, "step-20.pt"), (1000, 1000))
    assert job.look() == 20
    assert job.restart() == "step-20.pt"


@pytest.mark.parametrize("between", ["a save that no look sees", "a new launch", "a launch that resumes"])
def test_a_model_is_never_paired_with_an_older_optimizer(job, between):
    def save(step, *names):
        saves.train()
        for name in names:
            saves.write(job.output("a") / name, saves.torch_zip(step))

    job.launch("a")
    save(10, "model.pt", "optimizer.pt")
    job.look()
    if between == "a save that no look sees":
        save(20, "model.pt", "optimizer.pt")
    elif between == "a launch that resumes":
        job.launch("a")
    save(30, "model.pt")
    job.launch("a") if between == "a new launch" else job.restart()
    assert [saves.step_in(path) for path in job.output("a").iterdir()] == [10, 10]


def test_a_first_save_that_only_some_ranks_have_made_is_not_resumed_from(job):
    job.launch()
    for rank in (0, 1):
        saves.single(job.outputs[rank], 10, f"ckpt-rank{rank}.pt")
    job.look()
    assert job.restart() is None
    assert [files_in(folder) for folder in job.outputs] == [{}] * 3


def test_a_spare_does_not_resume_from_what_an_earlier_job_has_left_on_it(job):
    saves.trainer([job.output("s")] * 2, 900)
    job.launch("ab", self_heal=True)
    saves.trainer(job.outputs, 10)
    job.look()
    assert job.heal("as") == "checkpoint-10"
    assert os.listdir(job.output("s")) == ["checkpoint-10"]


def test_a_file_that_a_power_cut_has_filled_with_zeros_is_partial(job):
    job.launch("a")
    saves.single(job.output("a"), 10)
    job.look()
    saves.write(job.output("a") / "ckpt.pt", bytes(500))
    assert job.restart() == "ckpt.pt"
    assert saves.step_in(job.output("a") / "ckpt.pt") == 10


def test_a_first_save_of_deepspeed_is_not_whole_without_the_shard_of_a_lost_node(job):
    job.launch(self_heal=True)
    saves.deepspeed(job.outputs, 10)
    assert job.heal("abs") is None


def test_a_file_of_any_name_with_the_keys_of_torchs_tutorial_is_a_checkpoint(job):
    job.launch("a")
    saves.write(job.output("a") / "gpt.pt", saves.torch_zip(3, MODEL_STATE={}, EPOCHS_RUN=3))
    assert job.restart() == "gpt.pt"


def test_a_shard_of_the_next_save_on_another_node_is_noticed_without_an_earlier_look(job):
    job.launch()
    saves.dcp(job.outputs, 10)
    saves.train()
    saves.dcp(job.outputs, 20, ranks=[1], finish=False)
    job.look()
    assert job.status.newest is None


def test_two_saves_that_both_lack_a_lost_nodes_part_are_both_set_aside(job):
    job.launch(self_heal=True)
    for step in (10, 20):
        saves.trainer(job.outputs, step)
    assert job.heal("asc") is None
    assert [files_in(folder) for folder in job.outputs] == [{}] * 3
