"""Jobs whose state folder is deleted, read-only or unreadable."""

import pytest

from tools.lab.job import STATE
from tools.lab.waiting import until


def delete(job, node, folder):
    """All at once, since `rm -r` fails if the job writes a file meanwhile."""
    assert job.processes(node)
    node.run('mv "$1" "deleted-$$" && rm -r "deleted-$$"', folder)


def test_a_running_job_whose_folder_was_deleted_is_found_blocks_its_name_and_stops(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("puppet.py").succeeds()
    for node in job.nodes:
        delete(job, node, f"{STATE}/jobs/{job.name}")

    listed = job.play("status", job_name=None).succeeds("are gone").result["jobs"]
    assert [each["state"] for each in listed if each["name"] == job.name] == ["running"]
    job.launch("report.py").fails("already running with other settings")
    job.play("stop", job_owner="another").fails("belongs to")

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []


@pytest.mark.parametrize("settings", [{}, {"job_queue": True}], ids=["at once", "after a wait"])
def test_a_job_whose_newest_attempt_was_deleted_is_replaced_and_not_doubled(make_job, settings):
    job = make_job(1, job_launcher="direct", **settings)
    (node,) = job.nodes
    job.launch("report.py", job_wait=True).succeeds()
    job.launch("puppet.py").succeeds()
    job.await_log("is up", attempt=2)
    earlier = job.processes()
    delete(job, node, job.folder(node, 2))

    job.launch("puppet.py", job_replace=True).succeeds()
    job.await_log("is up", attempt=3)
    assert job.record(node, 2)["state"] == "stopped"
    assert not {process.pid for process in earlier} & set(job.ranks(node, "puppet.py"))


def test_a_sweep_stops_a_run_whose_records_were_deleted(make_job):
    job = make_job(1, job_launcher="direct")
    (node,) = job.nodes
    job.launch(["swept.py", "@{lr}"], job_sweep="lr=stay").succeeds()
    until(lambda: job.status()["runs"][0]["state"] == "running")
    node.run('rm "$1"/claim.json "$1"/attempt-1/record.json', f"{STATE}/jobs/{job.name}.lr-stay/{node.name}")

    assert job.status()["runs"][0]["state"] == "running"
    job.play("stop").succeeds()
    assert job.processes() == []


def test_a_waiting_job_whose_folder_was_deleted_leaves_the_line(make_job):
    first = make_job(1, job_launcher="direct")
    first.launch("puppet.py").succeeds()
    first.await_log("is up")
    second = make_job(1, job_launcher="direct")
    assert second.launch("report.py", job_after=[first.name]).succeeds().result["state"] == "pending"

    delete(second, second.nodes[0], f"{STATE}/jobs/{second.name}")
    second.await_end()
    assert first.status()["state"] == "running"


@pytest.fixture
def job(make_job):
    """One node, and a state folder that no other test sees."""
    job = make_job(1, job_launcher="direct", job_stop_grace=1)
    job.settings["job_state_dir"] = f"{job.output_dir}/state"
    return job


def test_stop_ends_the_ranks_where_it_cannot_write(job):
    state = job.settings["job_state_dir"]
    job.launch("puppet.py").succeeds()
    job.nodes[0].run('chmod -R a-w "$1"', state)

    job.play("stop", job_state_dir=state).fails("the ranks have ended, but the stop cannot be recorded")
    assert job.processes() == []
    assert job.play("stop", job_state_dir=state, job_force=True).succeeds().result["state"] == "stopped"


def test_folders_that_cannot_be_read_are_named_and_do_not_fail_the_listing(job):
    state, node = job.settings["job_state_dir"], job.nodes[0]
    job.launch("report.py", job_wait=True).succeeds()
    node.write(f"{state}/jobs/newer/{node.name}/attempt-1/record.json", '{"format": 99}')
    node.write(f"{state}/jobs/cut/{node.name}/attempt-1/record.json", "{")
    node.run('mkdir -m 0 "$1/closed" && touch "$1/stray"', f"{state}/jobs")

    play = job.play("status", job_name=None, job_state_dir=state)
    play.succeeds("closed cannot be read", "newer cannot be read", "is damaged")
    assert [each["name"] for each in play.result["jobs"]] == [job.name]
