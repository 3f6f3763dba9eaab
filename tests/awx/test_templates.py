"""The templates that need no more than two local nodes. tests/lab/test_awx.py has the others."""

import json
import os
import signal

import pytest
import yaml

from tests.awx.running import SECRET, Site
from tools.lab.job import PROGRAMS
from tools.lab.lab import ROOT
from tools.lab.waiting import until

# Loading the stand-in takes most of a minute, so one process runs all these tests.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("awx")]


@pytest.fixture
def site(awx, tmp_path):
    inventory = yaml.safe_load((ROOT / "inventories/local/hosts.yml").read_text())
    inventory["all"]["vars"] |= {
        "job_state_dir": str(tmp_path / "state"),
        "job_output_dir": str(tmp_path / "output"),
        "job_source": str(PROGRAMS),
        "job_launcher": "direct",
        "job_lease": 5,
    }
    with Site(awx, json.dumps(inventory)) as made:
        yield made
        for job in tmp_path.glob("state/jobs/*"):
            if not all(json.loads(path.read_text())["outcome"] for path in job.glob("*/*/record.json")):
                made.launch("stop", job_name=job.name, job_force="true").succeeds()


def test_answers_arrive_as_text_and_blanks_keep_the_inventory(site, tmp_path):
    run = site.launch(
        "fsdp",
        job_name="1.10",
        job_command="report.py --note '{{ 7 * 7 }}' \\\r\n  --lr 3e-4",
        job_env="MODE=fast\r\nSEED=010",
        job_procs_per_node="2",
        job_wait="true",
        job_output_dir="",
        job_launcher="",
    ).succeeds()

    assert (run.job["name"], run.job["state"], run.job["owner"]) == ("1.10", "succeeded", "alice")
    assert [node["ranks"] for node in run.job["nodes"]] == [[0, 1], [2, 3]]
    assert run.job["output_dir"] == str(tmp_path / "output")
    report = json.loads(next(tmp_path.glob("state/**/rank-3.log")).read_text().removeprefix("report "))
    assert report["argv"] == ["--note", "{{ 7 * 7 }}", "--lr", "3e-4"]
    assert (report["env"]["MODE"], report["env"]["SEED"]) == ("fast", "010")


def test_the_credential_reaches_the_ranks_and_no_event(site, tmp_path):
    command = """bash -c 'echo "token $TOKEN"; echo "$TOKEN" >$MUSTER_OUTPUT/token'"""

    run = site.launch("fsdp", job_name="secret", job_command=command, job_wait="true").succeeds("token ***")

    assert (tmp_path / "output/token").read_text() == f"{SECRET}\n"
    assert "hunter2" not in json.dumps(run.events)


def test_a_job_outlives_a_cancel_and_is_managed_from_the_forms(site, tmp_path):
    launch = site.launch("fsdp", job_name="long", job_command="puppet.py", job_wait="true")
    until(lambda: "rank 0 is up" in launch.output)
    launch.cancel()
    assert launch.status == "canceled"

    assert [job["state"] for job in site.launch("status", job_name="").succeeds().job["jobs"]] == ["running"]
    site.launch("wait", job_name="long", wait_timeout="1").fails("still running")
    logs = site.launch("logs", job_name="long", logs_rank="1", logs_lines="5").succeeds("rank 1 is up")
    assert "rank 0 is up" not in logs.output
    saves = """sh -c 'echo "{{ 7 * 7 }} $TOKEN" | tee $MUSTER_OUTPUT/note'"""
    site.launch("exec", job_name="long", exec_command=saves, user="bob").fails("belongs to alice")
    ran = site.launch("exec", job_name="long", exec_command=saves, exec_host="local2").succeeds()
    assert [(each["hosts"], each["stdout"]) for each in ran.job["exec"]] == [(["local2"], "{{ 7 * 7 }} ********\n")]
    assert "note" in [each["name"] for each in site.launch("ls", job_name="long").succeeds().job["files"]]
    assert [each["name"] for each in site.launch("du", job_name="").succeeds().job["jobs"]] == ["long"]
    again = site.launch("fsdp", job_name="long", job_command="puppet.py", job_replace="if_changed", job_wait="false")
    assert again.succeeds().job["attempt"] == 1
    site.launch("stop", job_name="long", user="bob", job_force="false").fails("belongs to alice")
    assert site.launch("stop", job_name="long").succeeds().job["state"] == "stopped"
    site.launch("clean", job_name="long", clean_pycache="false").succeeds()
    assert not (tmp_path / "state/jobs/long").exists()


def test_the_schedule_heals_a_lost_job_with_its_secrets_and_owner(site, tmp_path):
    site.launch("fsdp", job_name="fsdp", job_command="puppet.py").succeeds()
    record = json.loads((tmp_path / "state/jobs/fsdp/local1/attempt-1/record.json").read_text())
    os.kill(record["keeper"]["pid"], signal.SIGKILL)
    site.launch("wait", job_name="fsdp").fails("was lost")

    job = site.scheduled("heal fsdp").succeeds().job

    assert (job["state"], job["attempt"], job["owner"]) == ("running", 2, "alice")


def test_a_step_without_a_name_acts_on_the_job_of_the_artifact(site):
    launch = site.launch("fsdp", job_name="010", job_command="report.py").succeeds()

    wait = site.start(site.awx.one("job_templates", name="muster wait"), launch.artifacts, "alice").succeeds()

    assert (wait.job["name"], wait.job["state"]) == ("010", "succeeded")


def test_the_workflow_checks_launches_waits_and_reports(site, tmp_path):
    succeeded, runs = site.workflow("fsdp", job_name="good", job_command="report.py", job_args="")

    assert list(runs) == ["preflight", "launch", "wait", "report"]
    for run in runs.values():
        run.succeeds()
    assert "succeeded" in (tmp_path / "output/good-report.html").read_text()
    assert succeeded
    assert runs["wait"].job["state"] == "succeeded"


def test_a_failed_job_fails_the_workflow_with_logs_and_cause_however_much_it_printed(site):
    program = "import time; print(*['x' * 5000] * 2000, sep=chr(10)); time.sleep(3); raise ValueError('loss ' * 300000)"

    succeeded, runs = site.workflow("fsdp", job_name="bad", job_command=f'python3 -c "{program}"')

    assert not succeeded
    runs["wait"].fails()
    runs["logs"].succeeds("loss loss")
    runs["report"].succeeds()
    runs["job-failed"].fails("bad: local", "exited with 1")
    assert len(json.dumps(runs["wait"].artifacts)) < 50_000
