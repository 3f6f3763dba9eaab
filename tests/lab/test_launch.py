"""Launches on nodes that cannot resolve each other and name their interfaces differently."""

import re
import shlex
import subprocess

import pytest

from tools.lab import puppets
from tools.lab.lab import ROOT
from tools.lab.waiting import until


def test_three_nodes_train_the_example_in_inventory_order_with_one_fork_and_outlive_the_controller(lab, make_job):
    job = make_job(3)
    order = [job.nodes[1], job.nodes[2], job.nodes[0]]
    job.controller.inventory.write_text(lab.inventory({"workers": order[1:], "master": order[:1]}, {}))

    launch = job.launch(None, "-f", "1", job_args="--steps 20").succeeds(order[0].address)
    job.controller.hang_up()
    assert launch.result["state"] == "running"
    assert "WARNING" not in launch.output
    job.await_end(seconds=300)

    losses = [float(loss) for loss in re.findall(r"\[rank 0\] step \d+ loss (\S+)", job.log(order[0]))]
    assert losses[-1] < losses[0] - 1
    assert order[2].exists(f"{job.output_dir}/step-20/.metadata")
    result = job.play("wait").succeeds().result
    assert (result["state"], result["cause"], result["output_shared"]) == ("succeeded", None, True)
    assert [(node["host"], node["ranks"], node["interface"], node["exit_code"]) for node in result["nodes"]] == [
        (node.name, [rank], node.interface, 0) for rank, node in enumerate(order)
    ]


@pytest.mark.slow
def test_the_example_trains_under_c10d_and_resumes_without_a_shared_output_folder(make_job):
    job = make_job(2, job_output_dir=None, torchrun_rendezvous="c10d", torchrun_rendezvous_id="seven")
    launch = job.launch(None, job_args="--steps 2", job_max_restarts=1, job_wait=True)

    launch.succeeds("not shared by the nodes", "final loss")
    assert launch.result["output_shared"] is False
    assert sorted(node["ranks"] for node in launch.result["nodes"]) == [[0], [1]]
    for node, reported in zip(job.nodes, launch.result["nodes"], strict=True):
        assert node.exists(f"muster-output/{job.name}")
        assert ("final loss" in job.log(node)) == (reported["ranks"] == [0])

    job.launch(None, job_args="--steps 6 --checkpoint-every 1", job_wait=True).succeeds()
    logs = "".join(job.log(node, 2) for node in job.nodes)
    assert "resumed from step 2" in logs
    assert "step 6 loss" in logs
    assert [node.run('ls "$1"', f"muster-output/{job.name}").split() for node in job.nodes] == [
        ["step-5", "step-6"]
    ] * 2


def test_nodes_that_share_a_home_run_different_numbers_of_direct_ranks(make_job):
    job = make_job(2, user="roamer", job_output_dir=None, host_vars={"node1": {"job_procs_per_node": "2"}})
    result = job.launch("all_reduce.py", job_launcher="direct", job_wait=True).succeeds().result

    assert [node["ranks"] for node in result["nodes"]] == [[0, 1], [2]]
    assert result["output_shared"] is True
    assert [sorted(re.findall(r"rank (\d) of 3: sum 3", job.log(node))) for node in job.nodes] == [["0", "1"], ["2"]]


def test_green_means_that_every_rank_has_started_and_the_printed_lines_can_be_pasted(make_job, tmp_path):
    job = make_job(2, user="roamer", job_procs_per_node=2)
    launch = job.launch("puppet.py").succeeds()
    assert [len(job.ranks(node, "puppet.py")) for node in job.nodes] == [2, 2]

    def paste(pattern, into):
        argv = shlex.split(re.search(pattern, launch.output).group())
        with (tmp_path / into).open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen(argv, cwd=ROOT, env=job.controller.environment, **streams)

    with paste(r"ssh .*tail .*-F.*", "tail") as tail:
        try:
            until(lambda: "rank 0 is up" in (tmp_path / "tail").read_text())
        finally:
            tail.kill()
    assert paste(r"ansible-playbook .*\bstatus\b.*", "status").wait() == 0
    assert f"{job.name}: running" in (tmp_path / "status").read_text()
    assert paste(r"ansible-playbook .*\bstop\b.*", "stop").wait() == 0
    job.await_end()
    assert puppets.started(job) == [(1, 0), (1, 1), (1, 2), (1, 3)]


def test_limit_chooses_the_nodes_and_the_first_of_them_is_the_master(make_job):
    job = make_job(3, job_launcher="direct", job_wait=True)
    job.launch("report.py", "--limit", "workers").succeeds()

    assert job.log(job.nodes[0]) == ""
    assert [(report["env"]["RANK"], report["env"]["MASTER_ADDR"]) for report in job.reports()] == [
        ("0", job.nodes[1].address),
        ("1", job.nodes[1].address),
    ]
