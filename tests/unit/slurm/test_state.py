"""What Slurm's answers, and the lack of them, make of a job's state."""

import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._backends.slurm import client, wire
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.client import Entry, Fate, Slurm
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.view import reconcile
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, NodeStatus, Outcome, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, Record
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Failure, Phase, Report, Weight
from ansible_collections.muster.train.plugins.module_utils._operations import submit

RUNNING = {"state": State.RUNNING, "extra": {"slurm": {"job_id": "7"}}, "nodes": (NodeStatus("n1", 0, State.RUNNING),)}
REQUEUED = {**RUNNING, "state": State.STOPPED, "outcome": Outcome(State.STOPPED, final=False)}
SUCCEEDED = {**RUNNING, "state": State.SUCCEEDED, "outcome": Outcome(State.SUCCEEDED)}


def record_of(job, **fields):
    return Record(1, 1, job.launch, job.settings, Machine("login", ""), NodeStatus("login", 0), 0, **fields)


@pytest.mark.parametrize(
    ("recorded", "slurm_says", "state", "attempt", "alive"),
    [
        ({}, ["PENDING"], "pending", 1, True),
        ({}, ["CANCELLED"], "stopped", 1, False),
        ({}, ["FAILED"], "failed", 1, False),
        ({}, [], "stopped", 1, False),
        (RUNNING, [], "lost", 1, False),
        (REQUEUED, [], "stopped", 1, False),
        (RUNNING, None, "running", 1, True),
        (RUNNING, ["RUNNING", "PENDING"], "running", 1, True),
        (RUNNING, ["PENDING"], "pending", 2, True),
        (RUNNING, ["COMPLETED"], "lost", 1, False),
        (REQUEUED, ["COMPLETING"], "pending", 2, True),
        (REQUEUED, None, "pending", 2, True),
        (REQUEUED, ["CANCELLED"], "stopped", 1, False),
        (SUCCEEDED, ["COMPLETING"], "succeeded", 1, True),
        (SUCCEEDED, [], "succeeded", 1, False),
    ],
)
def test_records_and_queue_make_one_state(submission, recorded, slurm_says, state, attempt, alive):
    entries = slurm_says and [Entry(str(number), each) for number, each in enumerate(slurm_says, start=7)]
    view = reconcile(NodeView("login"), record_of(submission(), **recorded), entries, "slurm.log")
    result = merge([view]).as_result()
    assert (result["state"], result["attempt"], view.alive) == (state, attempt, alive)
    assert len(result["history"]) == attempt


@pytest.mark.parametrize(
    ("shown", "fate"),
    [
        ("JobState=RUNNING Reason=None\n Restarts=1 PreemptTime=2030-01-01T00:00:00", Fate.RUNNING),
        ("JobState=COMPLETING Reason=None\n Restarts=1 PreemptTime=None", Fate.CANCELLED),
        ("JobState=COMPLETING Reason=BeginTime\n Restarts=2", Fate.REQUEUED),
        ("JobState=COMPLETING Reason=TimeLimit\n Restarts=1", Fate.TAKEN),
        ("JobState=COMPLETING Reason=None\n Restarts=1 PreemptTime=2030-01-01T00:00:00", Fate.TAKEN),
    ],
)
def test_a_cancel_is_told_from_slurm_s_other_ways_to_end_a_job(shown, fate):
    assert client.parse_fate(shown, restarts=1)[0] is fate


@given(st.text(st.characters(exclude_characters="\n")), st.text())
def test_our_job_is_found_in_any_folder_and_among_any_others(folder, other):
    text = f"3|RUNNING|None|{other}|(null)\n12|PENDING|ReqNodeNotAvail, Reserved|run1|/{folder}/job-ab12-3.sbatch\n"
    (entry,) = client.parse_queue(text)
    assert (entry.job_id, entry.reason, entry.launch) == ("12", "ReqNodeNotAvail, Reserved", "ab12-3")


@given(st.lists(st.text(max_size=3000), min_size=1, max_size=3), st.randoms())
def test_long_messages_of_several_tasks_survive_srun_s_interleaving(details, random):
    def message(detail):
        failure = Failure(Cause(Kind.EXIT, "x" * 900, detail=detail), Weight.PRIMARY, 0)
        return wire.Up(report=Report(1, Phase.DONE, NodeStatus("n", 0), failure))

    sent = dict(enumerate(map(message, details)))
    lines = {task: wire.pack_up(task, each).splitlines(keepends=True) for task, each in sent.items()}
    turns = [task for task, own in lines.items() for _line in own]
    assert max(len(line) for own in lines.values() for line in own) < 1024
    random.shuffle(turns)
    unpacker = wire.Unpacker()
    assert dict(filter(None, (unpacker.feed(lines[task].pop(0)) for task in turns))) == sent


@pytest.fixture
def stand_in(tmp_path):
    """Slurm's commands as shell scripts, for answers that the lab's Slurm cannot be made to give."""

    def make(environ=(), **scripts):
        for name, text in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        return Slurm({"PATH": f"{tmp_path}:{os.defpath}", **dict(environ)})

    return make


def test_a_job_that_was_queued_although_sbatch_timed_out_is_kept(stand_in, submission, tmp_path, monkeypatch):
    job = submission(str(tmp_path))
    (tmp_path / os.path.basename(job.script)).touch()
    slurm = stand_in(sbatch="echo 'Socket timed out' >&2; exit 1", squeue=f"echo '42|PENDING|None|run1|{job.script}'")
    monkeypatch.setitem(vars(submit.LOGIN), "slurm", slurm)
    submit._sbatch(job, "", record_of(job))
    assert job.receipt().job_id == "42"


def test_accounting_is_used_where_there_is_any(stand_in):
    assert stand_in(sacct="echo CANCELLED by 1000").accounted("7") == Entry("7", "CANCELLED")
    assert stand_in(sacct="echo 'Slurm accounting storage is disabled' >&2; exit 1").accounted("7") is None


def test_the_user_s_sbatch_variables_stay_defaults_unless_no_option_undoes_them(stand_in):
    environ = {"SBATCH_ACCOUNT": "mine", "SBATCH_NO_REQUEUE": "1", "SBATCH_WAIT": "1"}
    slurm = stand_in(environ, sbatch='echo "$SBATCH_ACCOUNT/$SBATCH_WAIT/$SBATCH_NO_REQUEUE" >&2; exit 1')
    with pytest.raises(client.SlurmError, match="failed: mine//"):
        slurm.try_out("#SBATCH --time=3-0\n")


def test_a_stop_on_record_outranks_slurm_s_silence(submission):
    view = reconcile(replace(NodeView("login"), stopped=True), record_of(submission()), [], "slurm.log")
    assert view.record.state is State.STOPPED


def test_a_chain_whose_next_job_was_cancelled_is_stopped_though_the_last_one_exited_with_an_error(submission):
    entries = [Entry("7", "FAILED", "NonZeroExitCode"), Entry("8", "CANCELLED")]
    view = reconcile(NodeView("login"), record_of(submission(), **REQUEUED), entries, "slurm.log")
    assert view.record.verdict == Outcome(State.STOPPED)


def test_a_forgotten_job_whose_batch_script_began_but_wrote_no_record_is_lost(submission):
    view = reconcile(NodeView("login"), record_of(submission()), [], "slurm.log", ran=True)
    assert view.record.state is State.LOST
