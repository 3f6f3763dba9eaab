"""Jobs whose state folder is deleted, read-only or unreadable."""

import pytest

from tools.lab.job import STATE


def test_a_running_job_whose_folder_was_deleted_is_found_blocks_its_name_and_stops(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("puppet.py").succeeds()
    for node in job.nodes:
        node.run('rm -r "$1"', f"{STATE}/jobs/{job.name}")

    listed = job.play("status", job_name=None).succeeds("are gone").result["jobs"]
    assert [each["state"] for each in listed if each["name"] == job.name] == ["running"]
    job.launch("report.py").fails("already running with other settings")
    job.play("stop", job_owner="another").fails("belongs to")

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []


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
