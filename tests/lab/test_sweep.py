"""Sweeps over SSH."""

import json
import shutil

import pytest
import yaml

from tools.lab.browser import chromium
from tools.lab.job import PROGRAMS, STATE
from tools.lab.waiting import until

ONE_GPU = {"job_nodes": 1, "job_gpus_per_node": 1, "job_setup": ['export PATH="$MUSTER_SOURCE/stand_in:$PATH"']}
FROM_THE_TOP = """[...document.querySelectorAll('#runs td:first-child')]
    .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top).map(cell => cell.textContent)"""
COMMAND = ["swept.py", "@{lr}"]


@pytest.fixture
def job(make_job):
    return make_job(2, job_launcher="direct", **ONE_GPU)


def states(result):
    return {run["values"]["lr"]: (run["state"], run["attempt"]) for run in result["runs"]}


def test_values_arrive_as_written_and_the_report_compares_the_runs(job, command_for):
    muster = command_for(job)
    file = muster.folder / "job.yml"
    file.write_text(yaml.safe_dump(json.loads(file.read_text())) + "job_sweep: {lr: [0.10, 1e-3, 010, 2.50, 7]}\n")
    ran = muster("run", "--", *COMMAND).succeeds()
    assert "[lr-0.10 rank 0] step 3" in ran.output

    written = job.nodes[0].run('cd "$1" && grep -r . | sort', job.output_dir).split()
    assert written == sorted(f"lr-{value}/value-1:{value}" for value in ("0.10", "1e-3", "010", "2.50", "7"))
    muster("report", "-o", "page.html").succeeds()
    with chromium() as browser:
        browser.open(muster.folder / "page.html")
        assert len(browser.texts("polyline")) == 5
        browser.evaluate("document.querySelector('#down2').click()")
        assert browser.evaluate(FROM_THE_TOP) == ["lr-010", "lr-7", "lr-2.50", "lr-0.10", "lr-1e-3"]
    muster("fetch", job.name, "lr-7", "-o", "out").succeeds()
    assert (muster.folder / "out/lr-7/value-1").read_text() == "7"

    muster("clean").succeeds()
    assert [node.run(f"ls {STATE}/jobs | grep -c {job.name} || true").strip() for node in job.nodes] == ["0", "0"]


def test_launching_again_runs_what_failed_or_is_new_while_others_run(job, tmp_path):
    source = shutil.copytree(PROGRAMS, tmp_path / "source")
    job.launch(COMMAND, job_source=str(source), job_sweep="lr=crash,stay,1").succeeds()
    expected = {"crash": ("failed", 1), "stay": ("running", 1), "1": ("succeeded", 1)}
    until(lambda: states(job.status()) == expected)

    (source / "fixed").touch()
    job.launch(COMMAND, job_source=str(source), job_sweep="lr=crash,stay,1,2").succeeds()
    job.play("wait", job_name=f"{job.name}.lr-2").succeeds()
    job.nodes[0].write(f"{job.output_dir}/lr-stay/go", "")
    result = job.play("wait").succeeds().result
    assert states(result) == {"crash": ("succeeded", 2), **dict.fromkeys(("stay", "1", "2"), ("succeeded", 1))}
    assert not job.launch(COMMAND, job_source=str(source), job_sweep="lr=crash,stay,1,2").succeeds().changed


def test_a_stop_takes_one_run_or_the_whole_sweep(job):
    runs = [{"lr": "stay", "seed": seed} for seed in range(1, 5)]
    name = f"{job.name}.lr-stay.seed-{{}}".format
    job.launch(COMMAND, job_sweep=runs, job_sweep_parallel=1).succeeds()

    assert job.play("stop", job_name=name(2)).succeeds().result["state"] == "stopped"
    job.play("stop", job_name=name(1)).succeeds()
    until(lambda: [run["state"] for run in job.status()["runs"]] == ["stopped", "stopped", "running", "pending"])
    job.play("status", job_name=name(4)).succeeds("job_sweep_parallel is 1")

    stopped = job.play("stop").succeeds().result
    assert [run["state"] for run in stopped["runs"]] == ["stopped"] * 4
    assert job.processes() == []


def test_a_sweep_succeeds_only_by_runs_of_its_own_program(job):
    name = f"{job.name}.lr-{{}}".format
    job.launch(["swept.py", "7"], job_name=name(2), job_wait=True).succeeds()
    job.launch(COMMAND, job_sweep="lr=1,2").fails(f"another job is named {name(2)}")

    first = job.launch(COMMAND, job_sweep="lr=1,nan,crash", job_wait=True).fails()
    assert "NaN" in next(line for line in first.output.splitlines() if line.startswith(name("nan")))
    job.play("clean", job_name=name("crash")).succeeds()
    job.play("clean", job_name=name(1)).succeeds()
    assert job.status()["state"] == "failed"
    job.launch("report.py", job_name=f"{job.name}-next", job_after=[job.name]).fails("which has failed")

    other = [*COMMAND, "other"]
    mixed = job.launch(other, job_sweep="lr=1,nan", job_wait=True).succeeds(f"{name('nan')} *", "another job_command")
    assert [run["outdated"] for run in mixed.result["runs"]] == [[], ["job_command"]]
    again = job.launch([*COMMAND, "third"], job_sweep="lr=1,nan", job_wait=True).succeeds().result
    assert states(again) == {"1": ("succeeded", 3), "nan": ("succeeded", 2)}
    job.play("clean", job_name=name(1)).succeeds()
    assert job.status()["state"] == "succeeded"
