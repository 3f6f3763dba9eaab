"""Launching under a name that the nodes already know, and looking before launching."""

import shutil

from tools.lab import puppets
from tools.lab.job import PROGRAMS, STATE


def test_a_running_job_is_left_alone_unless_it_is_replaced_by_one_that_passes_its_checks(make_job):
    job = make_job(2, job_launcher="direct", job_env={"RATE": "slow"})
    assert job.launch("puppet.py").succeeds().changed

    assert not job.launch("puppet.py", "--check").succeeds().changed
    assert not job.launch("puppet.py").succeeds().changed
    job.launch("puppet.py", job_env={"RATE": "fast"}).fails("job_env", "slow", "fast", "job_replace")
    job.launch("absent.py", job_replace=True).fails("absent.py")
    assert [len(job.ranks(node, "puppet.py")) for node in job.nodes] == [1, 1]

    replaced = job.launch("puppet.py", job_env={"RATE": "fast"}, job_replace=True).succeeds().result
    assert [(past["attempt"], past["state"]) for past in replaced["history"]] == [(1, "stopped"), (2, "running")]
    job.await_log("is up", attempt=2)
    assert puppets.started(job) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert puppets.pauses(job)[0] > 0


def test_a_failed_job_runs_again_and_a_finished_one_only_with_other_settings(make_job):
    job = make_job(2, job_launcher="direct", job_wait=True)
    command = ["puppet.py", "1/1 exit 3", "[23]/* exit 0"]
    job.launch(command).fails()
    assert job.launch(command).succeeds().result["attempt"] == 2

    again = job.launch(command).succeeds("job_replace")
    assert (again.changed, again.result["state"], again.result["attempt"]) == (False, "succeeded", 2)
    assert job.launch(command, job_env={"RATE": "fast"}).succeeds().result["attempt"] == 3
    for attempt in (1, 2, 3):
        assert f"is up in attempt {attempt}" in job.log(job.nodes[1], attempt)


def test_check_mode_shows_each_nodes_command_and_environment_and_changes_nothing(make_job):
    job = make_job(2, job_env={"RATE": "slow"}, pycache_enabled=True)
    check = job.launch("report.py --lr 3e-4", "--check", pycache_dir=f"/tmp/{job.name}")

    check.succeeds("/opt/venv/bin/python3", "--node_rank=0", "--node_rank=1", "report.py --lr 3e-4", "RATE=slow")
    check.succeeds(*(f"GLOO_SOCKET_IFNAME={node.interface}" for node in job.nodes))
    assert check.changed
    assert job.processes() == []
    for node in job.nodes:
        assert not any(map(node.exists, [f"{STATE}/jobs/{job.name}", job.output_dir, f"/tmp/{job.name}"]))


def test_the_snapshot_follows_the_source_and_keeps_what_the_job_wrote(make_job, tmp_path):
    files = {".gitignore": "*.bin\n", "weights.bin": "", "notes.md": "", "old.txt": "", "version": "one"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    job = make_job(2, job_launcher="node", job_wait=True, job_source=str(tmp_path), job_source_exclude=["*.md"])
    command = ["sh", "-c", "cat version >>written; echo $(ls) has $(cat written)."]
    job.launch(command).succeeds()

    (tmp_path / "old.txt").unlink()
    (tmp_path / "version").write_text("two")
    job.launch(command).succeeds()
    for node in job.nodes:
        assert "] old.txt version written has one." in job.log(node)
        assert "] version written has onetwo." in job.log(node, 2)


def test_ranks_write_bytecode_to_the_shared_cache_until_clean_is_asked_to_remove_it(make_job, tmp_path):
    shutil.copy(PROGRAMS / "report.py", tmp_path)
    job = make_job(1, job_launcher="direct", job_wait=True, job_source=str(tmp_path))
    (node,), cache = job.nodes, f"/var/tmp/{job.name}"
    job.launch("-m report", pycache_enabled=True, pycache_dir=cache, job_setup="export PYTHONDONTWRITEBYTECODE=1")

    assert node.run('find "$1" -name "report.*.pyc"', cache)
    assert node.run('stat -c %a "$1"', cache) == "700\n"
    job.play("clean", clean_pycache=True, pycache_dir=cache).succeeds()
    assert not node.exists(cache)


def test_of_two_controllers_that_launch_together_one_wins(make_job, launcher):
    job = make_job(2, job_launcher=launcher)
    plays = {who: job.start_launch(["puppet.py", f"*/* say sent by {who}"]) for who in ("one", "other")}

    (winner,) = [who for who, play in plays.items() if play.wait().rc == 0]
    attempt = plays[winner].result["attempt"]
    job.await_log(f"sent by {winner}", attempt=attempt)
    assert puppets.started(job) == [(attempt, 0), (attempt, 1)]
    assert job.status()["state"] == "running"
