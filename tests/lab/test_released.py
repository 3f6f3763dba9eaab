"""What the first release has started, and playbooks written against it, under today's code."""

import subprocess

import pytest

from tools.lab import puppets
from tools.lab.lab import ROOT
from tools.lab.waiting import until

FIRST_RELEASE = "406b6dae594bcabbb027a564a15625bdbfa9e273"

IN_STEPS = """
- hosts: master:workers
  gather_facts: false
  tasks:
    - muster.train.job_check: {engine: torchrun}
      register: checked
    - muster.train.job_plan: {registered: [checked]}
      run_once: true
      register: plan
    - muster.train.torchrun: {checked: "{{ checked }}", plan: "{{ plan }}"}
      run_once: true
      register: master
    - muster.train.job_start: {checked: "{{ checked }}", plan: "{{ plan }}", master: "{{ master }}"}
      when: inventory_hostname != plan.master
      register: workers
    - muster.train.job_wait: {until: started, follow: true, launch: [plan, master, workers]}
      run_once: true
      when: not ansible_check_mode
      register: followed
    - muster.train.job_result: {registered: [checked, plan, master, workers, followed], expect: started}
      run_once: true
      register: verdict
    - assert: {that: "checked.procs == 1 and master.started == plan.starts and verdict.error == ''"}
"""


@pytest.fixture
def first_release(tmp_path):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("This clone lacks the first release. Run `git fetch --unshallow`.")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return tmp_path


def test_a_job_of_the_first_release_is_watched_launched_again_and_stopped(make_job, first_release):
    job = make_job(2, job_launcher="direct", job_max_restarts=1, job_env={"RATE": "slow"})
    command = "puppet.py"
    job.controller.workdir = first_release
    job.launch(command).succeeds()
    puppets.tell(job, "1/1 exit 3")
    job.await_log("is up", attempt=2)
    assert job.nodes[0].exists(f"{job.folder(job.nodes[0])}/../code/muster_node/_keeper/witness.py")
    before = until(lambda: (status := job.status())["state"] == "running" and status)
    job.controller.workdir = ROOT

    now = job.status()
    assert now["history"][0]["cause"].pop("origin") == "unknown"
    assert [node.pop("gpus") for node in now["nodes"]] == [None, None]
    assert {key: now[key] for key in before} == before
    assert (now["state"], now["history"][0]["cause"]["exit_code"]) == ("running", 3)
    assert not job.launch(command).succeeds().changed
    job.play("logs", logs_attempt=1).succeeds("is up in attempt 1")

    stopped = job.play("stop").succeeds().result
    assert [(past["attempt"], past["state"]) for past in stopped["history"]] == [(1, "failed"), (2, "stopped")]
    assert job.processes() == []
    assert job.launch(command).succeeds().result["history"][:2] == stopped["history"]


def test_a_play_of_the_released_steps_launches_once(make_job):
    job = make_job(2, job_launcher="direct", job_command="puppet.py")
    playbook = job.controller.folder / "steps.yml"
    playbook.write_text(IN_STEPS)

    assert job.play(playbook, "--check", **job.settings).succeeds("node2 would run").changed
    assert job.play(playbook, **job.settings).succeeds().result["state"] == "running"
    assert not job.play(playbook, **job.settings).succeeds().changed
    job.await_log("is up")
    assert puppets.started(job) == [(1, 0), (1, 1)]
