"""status, logs, wait, stop and clean, given only a name."""

import re

from tools.lab import puppets
from tools.lab.job import STATE
from tools.lab.waiting import until


def test_a_crash_fails_job_wait_and_wait_with_its_traceback(make_job):
    job = make_job(2)
    launch = job.launch(["puppet.py", "*/* meet", "1/1 raise the batch is empty"], job_wait=True)

    for play in (launch, job.play("wait")):
        play.fails("node2", "Traceback", "do_raise", "RuntimeError: the batch is empty")
        cause = play.result["cause"]
        assert [cause[key] for key in ("host", "rank", "kind", "reason")] == ["node2", 1, "exit", "exception"]
        assert [node["state"] for node in play.result["nodes"]] == ["stopped", "failed"]
        assert job.processes() == []


def test_stopping_a_job_ends_even_its_daemons_and_spares_the_job_beside_it(make_job, launcher):
    other = make_job(2, job_launcher="direct")
    other.launch(["puppet.py", "*/* daemonise", "*/* say ready"]).succeeds()
    other.await_log("ready")
    others_processes = other.processes()
    job = make_job(2, job_stop_grace=1, job_launcher=launcher)
    job.launch(["puppet.py", "*/* daemonise", "*/1 ignore_term", "*/* say ready"]).succeeds()
    job.await_log("ready")
    assert [process.command for process in job.processes()].count("daemon infinity") == 2

    stop = job.play("stop").succeeds()
    assert (stop.changed, stop.result["state"], stop.result["cause"]) == (True, "stopped", None)
    assert job.processes() == []
    assert other.processes() == others_processes

    assert not job.play("stop").succeeds().changed
    listing = job.play("status", job_name=None).succeeds()
    states = {listed["name"]: listed["state"] for listed in listing.result["jobs"]}
    assert (states[job.name], states[other.name]) == ("stopped", "running")
    assert re.search(rf"{other.name} .*running", listing.output)


def test_ranks_get_a_grace_longer_than_torchruns_own_and_their_exit_0_is_no_success(make_job):
    job = make_job(1, job_stop_grace=60)
    job.launch(["puppet.py", "*/* save_on_term 32", "*/* say ready"]).succeeds()
    job.await_log("ready")

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.nodes[0].exists(f"{job.output_dir}/saved-0")


def test_a_stop_fails_while_a_member_is_unconfirmed_and_holds_all_the_same(make_job):
    job = make_job(2, job_launcher="direct", job_max_restarts=3, job_lease=3)
    job.launch("puppet.py").succeeds()
    job.nodes[0].stop()

    job.play("stop").fails("node1")
    assert job.processes() == []
    job.nodes[0].restore()
    assert job.play("stop").succeeds().result["state"] == "stopped"


def test_logs_shows_tails_by_host_rank_and_attempt_or_fetches_them_whole(make_job, tmp_path):
    job = make_job(2, job_launcher="direct", job_procs_per_node=2, job_max_restarts=1, job_wait=True)
    job.launch(["puppet.py", "*/* count 100", "*/* meet", "1/0 exit 1", "2/* exit 0"]).succeeds()

    def shown(**choice):
        return re.findall(r"line (\d+) of rank (\d) in attempt (\d)", job.play("logs", **choice).succeeds().output)

    by_host = shown(logs_host="node2")
    assert len(by_host) == 40
    assert {(rank, attempt) for _line, rank, attempt in by_host} <= {("2", "2"), ("3", "2")}
    assert shown(logs_rank=3, logs_attempt=1, logs_lines=2) == [("99", "3", "1"), ("100", "3", "1")]
    job.play("logs", logs_dest=str(tmp_path)).succeeds()
    for node in job.nodes:
        assert (tmp_path / job.name / node.name / "attempt-2/node.log").read_text() == job.log(node, 2)


def test_wait_gives_up_without_harm_and_clean_takes_only_an_ended_jobs_own_files(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch(["puppet.py", "*/0 write checkpoint"]).succeeds()
    job.play("clean").fails("running", "Stop")
    assert job.play("wait", wait_timeout=1).fails("still running").result["state"] == "running"

    wait = job.start("wait")
    puppets.tell(job, "*/0 chatter still training")
    until(lambda: "still training" in wait.output)
    puppets.tell(job, "*/* exit 0")
    wait.succeeds()

    assert job.play("clean").succeeds().changed
    assert not any(node.exists(f"{STATE}/jobs/{job.name}") for node in job.nodes)
    assert job.nodes[0].exists(f"{job.output_dir}/checkpoint")
    job.play("status").fails(job.name)
