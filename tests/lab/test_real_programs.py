"""What people's programs print, and how they fail."""

import re
import shutil
from pathlib import Path

import pytest

from tools.lab.job import PROGRAMS

TRAINER_LOG = Path(__file__).parents[1] / "fixtures/logs/trainer.log"
REFUSING = "table inet lab_faults { chain input { type filter hook input priority 0; tcp dport 22 reject; }; }\n"


def python(text):
    return ["python3", "-c", text]


def test_a_usage_error_is_neither_restarted_nor_healed(make_job):
    job = make_job(2, job_launcher="direct", job_max_restarts=3, job_wait=True)
    command = [*python("import argparse; argparse.ArgumentParser('train.py').parse_args()"), "--lrr"]
    result = job.launch(command).fails("unrecognized arguments: --lrr").result
    assert (result["attempt"], result["cause"]["reason"]) == (1, "usage")
    job.play("heal").succeeds("never retried")


def test_a_package_that_one_node_lacks_is_that_nodes_fault(make_job):
    job = make_job(2, job_launcher="direct", job_wait=True, job_env={"PYTHONPATH": "/tmp/@{MUSTER_JOB}"})
    command = python("import extra, time; time.sleep(999)")
    assert job.launch(command).fails("in the job's environment").result["cause"]["reason"] == "exception"

    job.nodes[0].write(f"/tmp/{job.name}/extra.py", "")
    cause = job.launch(command).fails("Install it on node2").result["cause"]
    assert (cause["host"], cause["reason"]) == ("node2", "missing_package")


def test_a_rank_that_hangs_after_its_exception_is_no_stall(make_job):
    program = """
import atexit, os, time
atexit.register(time.sleep, 999)
{}["lr"] if os.environ["RANK"] == "1" else None
"""
    job = make_job(2, job_launcher="direct", job_stall_timeout=3, job_stall_startup_timeout=60, job_wait=True)
    cause = job.launch(python(program)).fails("KeyError: 'lr', and then hung").result["cause"]
    assert (cause["host"], cause["rank"], cause["kind"]) == ("node2", 1, "exit")


def test_status_logs_and_report_read_a_trainer_run_and_are_no_change_to_its_source(make_job, tmp_path):
    (tmp_path / "run.sh").write_text(
        'cat trainer.log; touch "$MUSTER_OUTPUT/last.ckpt"; echo the end; exec sleep 999\n'
    )
    shutil.copy(TRAINER_LOG, tmp_path)
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path))
    job.launch("sh run.sh").succeeds("Source: 2 files")
    job.await_log("the end")

    progress = job.play("status").succeeds("Progress: step 20, loss ", "last output").result["progress"]
    assert (progress["step"], progress["non_finite"]) == (20, [])
    shown = job.play("logs", logs_times=True).succeeds().output
    assert len(re.findall(r"(?m)^20..-..-..T..:..:..Z \[rank 0\] \{'loss'", shown)) == 5

    job.play("logs", logs_dest=str(tmp_path)).succeeds()
    job.play("report", report_file=str(tmp_path / "page.html")).succeeds()
    job.launch("sh run.sh", job_result_file=str(tmp_path / "result.json")).succeeds("Nothing was started")
    (tmp_path / "run.sh").write_text("echo step 1 loss 7.5")
    again = {"job_result_file": str(tmp_path / "result.json"), "job_wait": True}
    job.launch("sh run.sh", **again).fails("job_source: run.sh changed")
    replaced = job.launch("sh run.sh", job_replace=True, **again).succeeds("Changed: run.sh")
    assert f"{job.output_dir} is not empty" in " ".join(replaced.output.split())

    job.play("report", report_file=str(tmp_path / "page.html")).succeeds()
    page = (tmp_path / "page.html").read_text()
    assert [text for text in ("new run", "loss by step", "stroke-dasharray", "lowest 7.5") if text not in page] == []


@pytest.mark.slow
def test_a_plain_torchrun_in_the_command_spans_the_nodes_and_its_summary_hides_no_cause(make_job, tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, time\nprint('world of', os.environ['WORLD_SIZE'])\n"
        "{}['lr'] if os.environ['RANK'] == '1' else time.sleep(999)"
    )
    job = make_job(2, job_source=str(tmp_path), job_wait=True)
    cause = job.launch("torchrun train.py").fails().result["cause"]
    assert "world of 2" in job.log(job.nodes[1])
    assert (cause["host"], cause["summary"]) == ("node2", "rank 1 exited with 1: KeyError: 'lr'")


def test_a_launcher_in_each_rank_is_refused_and_a_variable_without_its_prefix_gets_a_warning(make_job, tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\ntorchrun --standalone --nproc_per_node=8 train.py\n")
    job = make_job(1, job_source=str(tmp_path), job_procs_per_node=8)
    said = " ".join(job.launch("run.sh", "--check", "-e", "max_restarts=3").fails().output.split())
    assert "each rank (8 here) would run it. Set job_launcher=node" in said
    assert "Did you mean job_max_restarts?" in said


def test_a_refusal_is_printed_once_and_last_with_unreachable_hosts_together(make_job):
    job = make_job(3, job_launcher="direct")
    job.play("preflight", job_command="reprot.py", job_source=str(PROGRAMS)).fails("Did you mean report.py?")
    for node in job.nodes[1:]:
        node.run("nft -f -", user="root", stdin=REFUSING)
    job.controller.hang_up()

    before_recap = job.launch("report.py").fails("Also on node3").output.partition("PLAY RECAP")[0]
    assert before_recap.count("the node is unreachable") == 1
    assert "the node is unreachable" in before_recap.strip().splitlines()[-1]
    assert "Origin:" not in before_recap
