"""A real launch by a user without root, on a node whose logind ends processes and shared memory at logout."""

import json
import re
import uuid

import pytest

from tools.lab.waiting import until

USER = "plain"


def log_out(guest):
    """Return once logind has ended the user's sessions, and all that ran in them."""
    guest.log_out(USER)
    until(lambda: USER not in guest.run("loginctl list-sessions --no-legend"), 60)


@pytest.fixture(scope="module")
def job(guest):
    """The name of a job that runs until ~/go appears. The tests share it, as a launch is slow under emulation."""
    name = f"job-{uuid.uuid4().hex[:8]}"
    guest.run("rm -f go result.json /dev/shm/outlast-*", USER)
    guest.play("prepare", "--tags=binder,linger", user=USER)
    guest.play(
        "fsdp",
        user=USER,
        job_name=name,
        job_launcher="direct",
        job_setup="export PATH=/opt/programs:$PATH",
        job_command="sh -c 'python3 /opt/programs/placement.py && exec python3 /opt/programs/outlast.py'",
        job_on_event="sh -c 'cat >~/result.json'",
        binder_enabled="true",
    )
    until(lambda: guest.ssh("test -e /dev/shm/outlast-0 -a -e /dev/shm/outlast-1").returncode == 0, 60)
    yield name
    guest.run(f"touch ~{USER}/go; loginctl disable-linger {USER}")


def test_a_logout_ends_what_a_user_who_does_not_linger_leaves(guest):
    pid = guest.run("touch /dev/shm/left; setsid sleep 300 </dev/null &>/dev/null & echo $!", USER)
    guest.run(f"test -e /proc/{pid}")
    log_out(guest)
    until(lambda: guest.ssh(f"test -e /proc/{pid} -o -e /dev/shm/left").returncode == 1)


def test_a_launch_that_the_logout_would_end_is_refused(guest):
    assert "systemd would end the job at logout" in guest.play(
        "fsdp", user=USER, fails=True, job_command="true", job_launcher="direct"
    )


def test_shared_memory_outlasts_a_logout_without_lingering_where_processes_do(guest):
    """So a launch has nothing to ask of a node with systemd's usual settings."""
    file, again = "/etc/systemd/logind.conf.d/usual.conf", "systemctl restart systemd-logind"
    guest.run(f"printf '[Login]\\nKillUserProcesses=no\\n' >{file} && {again}")
    try:
        pid = guest.run("touch /dev/shm/kept; setsid sleep 300 </dev/null &>/dev/null & echo $!", USER)
        guest.log_out(USER)
        until(lambda: "State=closing" in guest.run(f"loginctl show-user {USER}"), 60)
        guest.run(f"test -e /dev/shm/kept && kill {pid}")
        until(lambda: guest.ssh("test -e /dev/shm/kept").returncode == 1, 60)
    finally:
        guest.run(f"rm {file} && {again}")


def test_binder_enabled_puts_each_rank_of_a_job_near_its_gpu(guest, job):
    log = guest.run(f"cat .local/state/muster/jobs/{job}/guest/attempt-1/node.log", USER)
    assert {rank: json.loads(text) for rank, text in re.findall(r"\[rank (\d)\] (\{.*\})", log)} == {
        "0": {"cores": [2, 3], "pages_on": [1], "policy": "prefer:1", "gpus": None},
        "1": {"cores": [0, 1], "pages_on": [0], "policy": "prefer:0", "gpus": None},
    }


def test_a_job_and_its_shared_memory_survive_logout(guest, job):
    log_out(guest)
    guest.run(f"touch ~{USER}/go")
    result = json.loads(until(lambda: guest.ssh(f"cat ~{USER}/result.json").stdout, 60))
    assert (result["name"], result["state"]) == (job, "succeeded")
