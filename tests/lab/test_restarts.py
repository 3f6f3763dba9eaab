"""When the gang starts again and when it does not, with no controller."""

import json
import re

import pytest

from tools.lab import puppets
from tools.lab.job import STATE
from tools.lab.waiting import until


@pytest.mark.slow
def test_the_example_survives_a_killed_rank_a_killed_agent_and_a_frozen_rank_with_the_same_final_loss(make_job):
    steps = ["--steps", "42", "--checkpoint-every", "3"]
    calm = make_job(2)
    calm.launch(None, job_args=steps, job_wait=True).succeeds()
    # The limit also covers the exit of torch after the last checkpoint, which is slow beside other tests.
    stall = {"job_stall_timeout": 30, "job_stall_startup_timeout": 90, "job_progress_pattern": "^checkpoint"}
    job = make_job(2, job_max_restarts=3, job_stop_grace=2, **stall)
    first, second = job.nodes
    job.launch(None, job_args=[*steps, "--pace", "0.25"]).succeeds()
    job.controller.hang_up()

    job.await_log("checkpoint at step", first, attempt=1)
    second.signal("KILL", *job.ranks(second, "train.py"))
    job.await_log("checkpoint at step", first, attempt=2)
    first.signal("KILL", *(process.pid for process in job.processes(first) if "torchrun_main" in process.command))
    job.await_log("checkpoint at step", first, attempt=3)
    second.signal("STOP", *job.ranks(second, "train.py"))
    job.await_end(seconds=300)

    result = job.status()
    assert (result["state"], result["attempt"]) == ("succeeded", 4)
    causes = [(past["cause"]["kind"], past["cause"]["host"]) for past in result["history"][:3]]
    assert causes == [("signal", "node2"), ("signal", "node1"), ("stall", "node2")]
    assert "resumed from step" in job.log(first, 4)
    assert re.search(r"final loss \S+\n", calm.log(first)).group() in job.log(first, 4)


def test_restarts_use_up_the_budget_and_each_event_is_announced_by_an_alert_that_then_hangs(make_job):
    job = make_job(2, job_launcher="direct", job_max_restarts=2, job_on_event_timeout=3)
    alert = ["sh", "-c", 'echo "$(cat)" >>"$0"; exec sleep infinity', "@{MUSTER_OUTPUT}/events"]
    launch = job.launch(["puppet.py", "*/* meet", "*/1 exit 7"], job_on_event=alert, job_wait=True).fails()

    assert (launch.result["attempt"], launch.result["cause"]["exit_code"]) == (3, 7)
    assert puppets.started(job) == [(attempt, rank) for attempt in (1, 2, 3) for rank in (0, 1)]
    assert min(puppets.pauses(job)) > 0
    assert job.processes() == []
    events = [json.loads(line) for line in job.nodes[0].read(f"{job.output_dir}/events").splitlines()]
    assert [event["name"] for event in events] == [job.name] * 3
    assert (events[-1]["state"], events[-1]["cause"]) == ("failed", launch.result["cause"])
    assert len(re.findall(r"node2.*\b7\b", job.play("status").succeeds().output)) >= 3


def test_a_job_that_keeps_dying_backs_off_and_a_stop_between_attempts_stays(make_job):
    job = make_job(2, job_launcher="direct", job_max_restarts=40, job_on_event="false")
    job.launch("puppet.py").succeeds()
    puppets.tell(job, "*/1 exit 1")
    until(lambda: job.record(job.nodes[0], 4)["outcome"])

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []
    first, second, third = puppets.pauses(job)
    assert third > max(2, first, second)
    assert job.status()["state"] == "stopped"


def test_a_stop_that_arrives_while_a_failed_attempt_is_torn_down_outranks_the_restart(make_job, launcher):
    job = make_job(2, job_max_restarts=5, job_stop_grace=60, job_launcher=launcher)
    job.launch("puppet.py").succeeds()
    puppets.tell(job, "1/0 ignore_term", "1/* meet", "1/1 exit 1")
    until(lambda: not job.ranks(job.nodes[1], "puppet.py"))

    stop = job.start("stop")
    until(lambda: job.nodes[0].run('find "$1" -name "stop-*"', f"{STATE}/jobs/{job.name}"))
    puppets.tell(job, "1/0 exit 0")

    assert stop.succeeds().result["state"] == "stopped"
    assert job.processes() == []
    assert puppets.started(job) == [(1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("order", "setting", "kind", "word"),
    [
        ("exit 42", {"job_no_retry_codes": [42]}, "exit", "42"),
        ("say step 9: NaN detected", {"job_fatal_patterns": ["NaN det.cted"]}, "fatal", "NaN detected"),
    ],
    ids=["exit code", "pattern"],
)
def test_a_fatal_failure_is_neither_restarted_nor_healed(make_job, order, setting, kind, word):
    job = make_job(2, spares=1, job_launcher="direct", job_max_restarts=3, job_wait=True, **setting)
    result = job.launch(["puppet.py", f"*/1 {order}"]).fails(word).result

    assert (result["attempt"], result["cause"]["kind"], result["cause"]["host"]) == (1, kind, "node2")
    assert not job.play("heal").changed
    assert job.processes() == []


def test_exit_0_means_go_on_until_the_done_file_is_written_anew_or_the_cap_is_reached(make_job):
    job = make_job(2, job_launcher="direct", job_wait=True, job_done_file="@{MUSTER_OUTPUT}/done")
    command = ["puppet.py", "3/0 write done", "*/* exit 0"]
    assert job.launch(command).succeeds().result["attempt"] == 3

    result = job.launch(command, job_max_continuations=1).fails("job_max_continuations").result
    assert (result["state"], result["attempt"], result["cause"]["kind"]) == ("failed", 5, "unfinished")
