"""Modules' options and readable results, in real plays on this machine."""

import json
import sys
from contextlib import closing

import pytest

from tools.lab.controller import Controller

SECRET = "a-token-of-this-test"
INVENTORY = "all: {hosts: {a: {ansible_connection: local}}}"


@pytest.fixture
def play(tmp_path):
    with closing(Controller(INVENTORY)) as controller:
        controller.environment["TOKEN"] = SECRET

        def run(*tasks, **variables):
            (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "a", "gather_facts": False, "tasks": tasks}]))
            return controller.start(tmp_path / "play.yml", ["-vvvv"], variables)

        yield run


def test_an_error_names_the_option_and_never_shows_a_secret(play):
    token = "{{ lookup('env', 'TOKEN') }}"
    wrong = [{"lease": "soon"}, {"command": "a && b"}, {"secret_env": [token]}, {"comand": "a"}]
    tasks = [
        {"muster.train.sbatch": {"command": "a", "secret_env": {"TOKEN": token}, **options}, "ignore_errors": True}
        for options in wrong
    ]
    said = ("the option lease is 'soon'", "the option command has &&", "the option secret_env is not valid", "comand")
    assert SECRET not in play(*tasks, job_lease=5).succeeds(*said).output


def test_a_secret_may_be_of_any_yaml_type(tmp_path):
    task = "muster.train.sbatch: {command: a && b, secret_env: {EXPIRES: 2030-01-01}}"
    (tmp_path / "play.yml").write_text(f"[{{hosts: a, gather_facts: false, tasks: [{task}]}}]")
    with closing(Controller(INVENTORY)) as controller:
        controller.start(tmp_path / "play.yml", [], {}).fails("the option command has &&")


def test_job_info_and_job_logs_take_options_and_return_readable_values(play, tmp_path):
    where = {"name": "run", "state_dir": str(tmp_path / "state")}
    job = {"command": "seq 5", "launcher": "direct", "gpus": "none", "output_dir": str(tmp_path / "out"), "wait": True}
    play(
        {"muster.train.job_info": where, "register": "before"},
        {"muster.train.torchrun": {**where, **job}},
        {"muster.train.job_info": where, "register": "info"},
        {"muster.train.job_logs": {**where, "rank": 0, "lines": 2}, "register": "log"},
        {"copy": {"content": "{{ [before, info, log] | to_json }}", "dest": str(tmp_path / "seen")}},
        logs_lines=40,
        ansible_python_interpreter=sys.executable,
    ).succeeds()

    before, info, log = json.loads((tmp_path / "seen").read_text())
    assert (before["exists"], before["state"], before["attempt"], before["job"]) == (False, None, 0, None)
    assert (info["exists"], info["state"], info["attempt"], info["job"]["name"]) == (True, "succeeded", 1, "run")
    assert (log["lines"], log["attempt"]) == (["4", "5"], 1)
    assert log["path"] == f"{tmp_path}/state/jobs/run/a/attempt-1/rank-0.log"


def test_a_jobs_environment_and_files_are_reached_in_one_task_each(play, tmp_path):
    where = {"name": "run", "state_dir": str(tmp_path / "state")}
    (tmp_path / "vars").write_text("MODE=fast\nHF_TOKEN=hf_not-for-the-log\n")
    job = {"command": "sleep 300", "launcher": "direct", "gpus": "none", "env_file": str(tmp_path / "vars")}
    saves = ["sh", "-c", 'echo $MODE $HF_TOKEN | tee "$MUSTER_OUTPUT/model"']
    play(
        {"muster.train.torchrun": {**where, **job, "output_dir": f"{tmp_path}/@{{MUSTER_JOB}}"}},
        {
            "block": [{"muster.train.job_exec": {**where, "command": saves}, "register": "ran"}],
            "always": [{"muster.train.job_stop": where}],
        },
        {"muster.train.job_ls": where, "register": "listed"},
        {"muster.train.job_du": where, "register": "used"},
        {"muster.train.job_clean": {**where, "output": True}, "register": "cleaned"},
        {"copy": {"content": "{{ [ran, listed, used, cleaned] | to_json }}", "dest": str(tmp_path / "seen")}},
        ansible_python_interpreter=sys.executable,
    ).succeeds()

    ran, listed, used, cleaned = json.loads((tmp_path / "seen").read_text())
    assert ran["job"]["exec"][0]["stdout"] == "fast ********\n"
    assert [(each["name"], each["bytes"]) for each in listed["files"]] == [("model", len("fast hf_not-for-the-log\n"))]
    assert [(each["name"], each["output"] > 0) for each in used["jobs"]] == [("run", True)]
    assert (cleaned["deleted"], (tmp_path / "run").exists()) == ([str(tmp_path / "run")], False)
