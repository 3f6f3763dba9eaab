"""Real launches by a user without root, on a node whose logind ends processes and shared memory at logout."""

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
def prepared(guest):
    guest.play("prepare", "--tags=binder,linger", user=USER)
    yield
    guest.run(f"loginctl disable-linger {USER}")


@pytest.fixture
def name():
    return f"job-{uuid.uuid4().hex[:8]}"


def test_a_logout_ends_what_a_user_who_does_not_linger_leaves(guest):
    pid = guest.run("touch /dev/shm/left; setsid sleep 300 </dev/null &>/dev/null & echo $!", USER)
    guest.run(f"test -e /proc/{pid}")
    log_out(guest)
    until(lambda: guest.ssh(f"test -e /proc/{pid} -o -e /dev/shm/left").returncode == 1)


@pytest.mark.usefixtures("prepared")
def test_a_job_survives_logout(guest, name, tmp_path):
    guest.run("rm -f go /dev/shm/outlast", USER)
    guest.play("fsdp", user=USER, job_name=name, job_launcher="direct", job_command="/opt/programs/outlast.py")
    until(lambda: guest.ssh("test -e /dev/shm/outlast").returncode == 0)
    log_out(guest)

    guest.run(f"touch ~{USER}/go")
    guest.play("wait", user=USER, job_name=name, job_result_file=str(tmp_path / "result.json"))
    assert json.loads((tmp_path / "result.json").read_text())["state"] == "succeeded"


@pytest.mark.usefixtures("prepared")
def test_binder_enabled_puts_each_rank_of_a_job_near_its_gpu(guest, name):
    job = {"job_launcher": "direct", "job_command": "/opt/programs/placement.py", "binder_enabled": "true"}
    guest.play("fsdp", user=USER, job_name=name, job_setup="export PATH=/opt/programs:$PATH", **job)

    def placements():
        log = guest.run(f"cat .local/state/muster/jobs/{name}/guest/attempt-1/node.log", USER)
        return {rank: json.loads(text) for rank, text in re.findall(r"\[rank (\d)\] (\{.*\})", log)}

    until(lambda: len(placements()) == 2, 60)
    assert placements() == {
        "0": {"cores": [2, 3], "pages_on": [1], "policy": "prefer:1", "gpus": None},
        "1": {"cores": [0, 1], "pages_on": [0], "policy": "prefer:0", "gpus": None},
    }
