"""Connections that cannot pass standard input, over which each request travels as a file."""

import os

from tools import cached
from tools.lab.waiting import until

SECRET = "a-token-of-this-test"


def launch_and_stop(job, tmp_path, **connection):
    """With a source that is too large to travel inside the request."""
    (tmp_path / "weights").write_bytes(os.urandom(2 << 20))
    (tmp_path / "run.sh").write_text('echo "$(id -un) has ${#TOKEN} characters"; exec sleep 600')
    settings = {"job_launcher": "direct", "job_source": str(tmp_path), "job_secret_env": {"TOKEN": SECRET}}

    assert SECRET not in job.launch("run.sh", "-vvv", **settings, **connection).succeeds().output

    until(lambda: f"trainer has {len(SECRET)} characters" in job.log(job.nodes[0]))
    assert job.play("stop", **connection).succeeds().result["state"] == "stopped"
    assert job.nodes[0].run("find /tmp /var/tmp /root /home -name muster-upload", user="root") == ""


def test_a_job_runs_under_su(make_job, tmp_path):
    become = {"ansible_become": True, "ansible_become_method": "su", "ansible_become_user": "trainer"}
    launch_and_stop(make_job(1), tmp_path, ansible_user="root", **become)


def test_a_job_runs_under_sudo_with_requiretty(make_job, tmp_path):
    job = make_job(1)
    job.nodes[0].run("echo 'Defaults:root requiretty' >/etc/sudoers.d/tty", user="root")
    try:
        launch_and_stop(job, tmp_path, ansible_user="root", ansible_become=True, ansible_become_user="trainer")
    finally:
        job.nodes[0].run("rm /etc/sudoers.d/tty", user="root")


def test_a_job_runs_over_paramiko(make_job, lab, tmp_path):
    job = make_job(1)
    tools = cached.venv("ansible-core==2.18.0", "paramiko")  # newer releases deprecate the plugin, and then drop it
    job.controller.environment.update(
        PATH=f"{tools}:{os.environ['PATH']}",
        ANSIBLE_PARAMIKO_HOST_KEY_CHECKING="false",
        ANSIBLE_PARAMIKO_RECORD_HOST_KEYS="false",
        ANSIBLE_PARAMIKO_LOOK_FOR_KEYS="false",
    )
    launch_and_stop(job, tmp_path, ansible_connection="paramiko", ansible_private_key_file=str(lab.folder / "key"))
