"""Naming the rank that is hung or slow, in real torch programs that know nothing of it."""

import json

import pytest

from tools.lab import faults
from tools.lab.report import sections
from tools.lab.torches import NEWEST, OLDEST, ensure_torch
from tools.lab.waiting import until

EVENTS = ["sh", "-c", 'cat >>"$MUSTER_OUTPUT/events"']


def named(result):
    return [(each["host"], each["rank"], each["where"].split()[0]) for each in result["health"]["suspects"]]


def test_a_hang_is_named_while_every_rank_prints_and_the_job_goes_on_after_it(make_job, command_for):
    job = make_job(3, job_launcher="direct", job_on_event=EVENTS, job_on_event_health=True)
    job.launch("training.py ddp --chatter --step 0.2").succeeds()
    faults.await_steps(job, 20)
    faults.inject(job, "loader", 1)
    faults.await_health(job, "hung")

    result = job.play("diagnose").succeeds("rank 1 is stuck in its data loader", "Ranks 0,2 on node1, node3").result
    assert named(result) == [("node2", 1, "__getitem__")]
    assert result["health"]["suspects"][0]["where"].startswith("__getitem__ (training.py:")
    assert [stack["ranks"] for stack in result["stacks"]] == [[1], [0, 2]]
    muster = command_for(job)
    muster("diagnose").succeeds("Health: hung", "__getitem__ (training.py:")
    muster("top").succeeds("hung (rank 1)")
    assert "rank 1 is stuck in its data loader" in sections(job)["health"]

    faults.end(job)
    until(lambda: job.nodes[0].read(f"{job.output_dir}/events").count("\n") == 2)
    events = [json.loads(line) for line in job.nodes[0].read(f"{job.output_dir}/events").splitlines()]
    assert [(each["event"], each["state"], each["health"]["verdict"]) for each in events] == [
        ("health", "running", "hung"),
        ("health", "running", "healthy"),
    ]
    ended = job.play("stop").succeeds("Goodput: ").result
    spent = ended["time_spent"]
    assert (ended["attempt"], ended["health"]["verdict"], spent["restarts"]) == (1, "unknown", 0)
    assert min(spent["training"], spent["startup"]) > 0
    assert spent["hangs"] > 20
    assert ended["goodput"] == pytest.approx(spent["training"] / sum(spent.values()), abs=0.001)


def test_collectives_keep_a_silent_job_alive_and_a_stall_names_the_suspect(make_job):
    job = make_job(2, job_launcher="direct", job_stall_timeout=10, job_stall_startup_timeout=180)
    job.settings["job_env"] = {"TORCH_CPP_LOG_LEVEL": "ERROR"}  # a warning would count as the first progress
    job.launch("training.py ddp --step 0.2").succeeds()
    faults.await_steps(job, 70)
    faults.inject(job, "io", 1)

    cause = job.play("wait").fails("rank 1 is stuck in I/O, at read_shard (training.py:").result["cause"]
    assert (cause["kind"], cause["host"], cause["rank"]) == ("stall", "node2", 1)
    assert "read_shard (training.py:" in job.nodes[1].read(f"{job.folder(job.nodes[1])}/stall.txt")


@pytest.mark.slow
def test_after_a_collectives_timeout_the_cause_is_the_rank_that_was_missing(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("training.py ddp --step 0.2 --timeout 12").succeeds()
    faults.await_steps(job, 5)
    faults.inject(job, "absent", 1)

    cause = job.play("wait").fails("rank 1 has not reached the collective, at poll_for_ever").result["cause"]
    assert (cause["host"], cause["rank"], cause["reason"]) == ("node2", 1, "collective_timeout")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_a_straggler_is_named_with_the_line_that_slows_it(make_job, kind):
    job = make_job(3)
    job.launch(f"training.py {kind}").succeeds()
    faults.await_steps(job, 25)
    faults.inject(job, "slow_model", 2)
    faults.await_health(job, "slow")

    assert named(job.play("status").succeeds("keeps the others waiting").result) == [("node3", 2, "slow_down")]
    faults.end(job)
    faults.await_health(job, "healthy")


@pytest.mark.slow
def test_ranks_in_different_collectives_are_told_apart_from_a_network_that_drops_them(make_job):
    job = make_job(3, job_launcher="direct", job_stop_grace=1)
    job.launch("training.py ddp").succeeds()
    faults.await_steps(job, 15)
    job.nodes[2].cut_off(*job.nodes[:2], but_for_ports=[job.record(job.nodes[0])["launch"]["link_port"]])
    faults.await_health(job, "hung")
    assert named(job.play("diagnose").succeeds("every rank waits in all_reduce").result) == []

    job.nodes[2].restore()
    job.play("stop").succeeds()
    other = make_job(3, job_launcher="direct")
    other.launch("training.py ddp").succeeds()
    faults.await_steps(other, 15)
    faults.inject(other, "mismatch", 1)
    faults.await_health(other, "hung")
    result = other.play("diagnose").succeeds("rank 1 is in broadcast, while others are in all_reduce").result
    assert named(result) == [("node2", 1, "take_another_path")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "fault", "words"), [(OLDEST, "mismatch", "has begun more"), (NEWEST, "gpu", "has not finished")]
)
def test_a_rank_is_named_though_all_of_them_spin_at_one_line(make_job, lab, version, fault, words):
    job = make_job(3, job_launcher="direct", job_env={"PYTHONPATH": ensure_torch(lab, version)})
    job.launch("training.py nccl --step 0.2").succeeds()
    faults.await_steps(job, 15)
    faults.inject(job, fault, 1)
    faults.await_health(job, "hung")

    assert named(job.play("diagnose").succeeds(f"rank 1 {words}").result) == [("node2", 1, "item")]


@pytest.mark.parametrize("runtime", ["docker", pytest.param("apptainer", marks=pytest.mark.slow)])
def test_a_program_without_torch_gets_stacks_also_in_a_container(make_job, request, runtime):
    job = make_job(2, job_launcher="direct", **request.getfixturevalue(runtime).settings)
    job.launch(["python3", "-c", "import signal\ndef idle(): signal.pause()\nidle()"]).succeeds()
    until(lambda: all("idle" in node.read(f"{job.folder(node)}/stacks.json") for node in job.nodes))

    result = job.play("diagnose").succeeds("Health: unknown").result
    frames = ["idle (<string>:2)", "<module> (<string>:3)"]
    assert (result["stacks"], result["goodput"]) == (
        [{"ranks": [0, 1], "hosts": ["node1", "node2"], "frames": frames}],
        None,
    )


def test_one_variable_keeps_the_probe_out_of_the_ranks(make_job):
    job = make_job(1, job_launcher="direct", job_wait=True)
    count = ["python3", "-c", "import os; print('threads:', len(os.listdir('/proc/self/task')))"]
    job.launch(count).succeeds("threads: 2")
    job.launch(count, job_watch_ranks=False).succeeds("threads: 1")
    job.play("diagnose").succeeds("No rank has shown its stack")
