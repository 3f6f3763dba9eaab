"""Scored series in Docker. No test here drops the page cache: `trainer` has no sudo, and tests/guest has that."""

import json
import re

import pytest
from mlperf_logging.result_summarizer.result_summarizer import _compute_strong_score_standalone

from tools.lab import report
from tools.lab.job import Job
from tools.lab.waiting import until

CONFIG = """
source "$(dirname "${BASH_SOURCE[0]}")/config_common.sh"
export BATCHSIZE=${BATCHSIZE:-32} LR=${LR:-0.1}
export DGXSYSTEM=$(basename "${BASH_SOURCE[0]}" .sh | sed s/^config_//)
export WALLTIME=$((NEXP * 10))
NOT_EXPORTED=1
"""
COMMON = """export DGXNNODES=1 DGXNGPU=2 EXTRA_PARAMS='--name "a b" --cost $5'\n"""


@pytest.fixture
def make_series(make_job, docker):
    def make(nodes, **settings):
        return make_job(nodes, **{**docker.settings, "trials_clear_caches": False, "job_launcher": "node", **settings})

    return make


def run(job: Job, *options, **variables):
    return job.play("trials", *options, **{**job.settings, **variables})


def states(node):
    return [trial["state"] for trial in node["trials"]]


def test_one_failed_trial_counts_as_the_slowest_and_two_leave_no_score_as_in_mlperf_logging(
    make_series, docker, tmp_path
):
    host_vars = {
        "node1": {"job_args": "10.5 crash 30 20.25 40"},
        "node2": {"job_args": "crash 10 20 crash 30"},
    }
    setup = 'export PATH="$MUSTER_SOURCE/stand_in:$PATH" SUDO_DIARY="/tmp/$MUSTER_JOB.sudo"'
    job = make_series(2, host_vars=host_vars, job_setup=setup, job_gpus="none", trials_clear_caches=None)
    play = run(job, job_command="benchmark.py", job_wait=True, logs_dest=str(tmp_path))
    play.fails("Score of node1: 30.083 s", "Score of node2: none", "failed: it exited with 3")

    result = play.result
    first, second = result["nodes"]
    assert states(first) == ["succeeded", "failed", "succeeded", "succeeded", "succeeded"]
    assert [trial["time"] for trial in first["trials"]] == [10.5, None, 30, 20.25, 40]
    assert (result["trials"], result["score"]) == (first["trials"], pytest.approx((20.25 + 30 + 40) / 3))
    assert (second["score"], second["score_reason"]) == (None, "trials 1, 4 failed, and MLPerf's rule allows 1")
    assert (first["state"], second["state"], result["cause"]["host"]) == ("succeeded", "failed", "node2")
    assert job.nodes[0].read(f"/tmp/{job.name}.sudo").count("-n /sbin/sysctl vm.drop_caches=3") == 5
    assert not docker.containers(*job.nodes)
    shown = report.sections(job)
    assert all(words in shown["trials"] for words in ("node1 4 succeeded 20.250 s", "Score of node1: 30.083 s"))
    assert "Trial 4 failed node2:" in shown["logs"]

    for node in result["nodes"]:
        folder = tmp_path / job.name / node["host"] / "attempt-1/results" / node["host"] / "ssd"
        assert len(list(folder.glob("result_*.txt"))) == 5
        minutes = _compute_strong_score_standalone("ssd", node["host"], False, str(folder), "training", "4.1.0")[0]
        assert node["score"] == (minutes and pytest.approx(minutes * 60))


def test_a_config_and_mounts_arrive_whole_under_torchrun(make_series):
    job = make_series(1, job_launcher=None)
    (node,) = job.nodes
    folder = f"/shared/{job.name} files"
    node.write(f"{folder}/config_DGX_1.sh", CONFIG)
    node.write(f"{folder}/config_common.sh", COMMON)
    node.write(f"{folder}/data set/images", "images ")
    node.write(f"{folder}/torch home/backbone", "backbone ")
    script = 'cat /datasets/open-images-v6/images "$TORCH_HOME/backbone" >/results/seen; echo "$TOKEN"; exec "$0" "$@"'

    play = run(
        job,
        job_command=["sh", "-c", script, "python3", "report.py", "--log", "a$$b ${local_rank}"],
        job_env={"BATCHSIZE": 8},
        job_secret_env={"TOKEN": "open sesame"},
        trials_count=1,
        trials_config=f"{folder}/config_DGX_1.sh",
        trials_data_dir=f"{folder}/data set",
        trials_backbone_dir=f"{folder}/torch home",
        job_wait=True,
    ).succeeds()

    (trial,) = play.result["trials"]
    assert re.fullmatch(rf"{job.output_dir}/ssd_1x2x8_\d{{21}}_1\.log", trial["log"])
    log = node.read(trial["log"])
    reports = [json.JSONDecoder().raw_decode(text.lstrip())[0] for text in re.findall(r'(?=(\{"argv".*))', log)]
    assert sorted(report["env"]["LOCAL_RANK"] for report in reports) == ["0", "1"]
    env = reports[0]["env"]
    assert reports[0]["argv"] == ["--log", "a$$b ${local_rank}"]
    assert [env[name] for name in ("EXTRA_PARAMS", "LR", "WALLTIME")] == ['--name "a b" --cost $5', "0.1", "10"]
    assert re.fullmatch(r"Debian .* / \?\?\? \?\?\?", env["MLPERF_HOST_OS"])
    assert "NOT_EXPORTED" not in env
    assert "sesame" not in log
    assert "cache_clear" not in log
    assert node.read(f"{job.output_dir}/seen") == "images backbone "
    assert play.result["system"] == "DGX_1"


@pytest.mark.slow
def test_the_example_reaches_its_target(make_series):
    play = run(make_series(1, job_launcher=None), job_source=None, trials_count=1, job_wait=True).succeeds()
    (trial,) = play.result["trials"]
    assert trial["time"] > 0
    assert "/spirals_1x1x64_" in trial["log"]


@pytest.fixture
def colleague(lab):
    node = lab.nodes()[0]
    node.run("id colleague || useradd --uid 2010 --password '*' --create-home --groups docker colleague", user="root")
    yield "colleague"
    node.run("userdel --force --remove colleague", user="root")


def test_two_users_series_of_one_name_do_not_meet(colleague, make_series, docker):
    mine, theirs = make_series(1), make_series(1, user=colleague)
    theirs.name = mine.name
    plays = [
        job.start("trials", job_command=f"benchmark.py 1 {outcome} 3", trials_count=3, **job.settings)
        for job, outcome in ((mine, "hang"), (theirs, "wait"))
    ]
    for job, play in zip((mine, theirs), plays, strict=True):
        play.succeeds()
        job.await_log("Beginning trial 2")

    assert states(mine.play("stop").succeeds().result) == ["succeeded", "stopped", "stopped"]
    assert len(docker.containers(mine.nodes[0])) == 1
    assert states(theirs.status()) == ["succeeded", "running", "pending"]
    theirs.nodes[0].write(f"{theirs.output_dir}/go", "")
    assert theirs.play("wait").succeeds().result["score"] == 1


def test_a_series_goes_on_when_the_first_hosts_keeper_dies(make_series):
    job = make_series(2, job_lease=1)
    first, second = job.nodes
    run(job, job_command="benchmark.py 5 wait 3", trials_count=3).succeeds()
    job.await_log("Beginning trial 2")

    first.signal("KILL", job.record(first)["keeper"]["pid"])
    with pytest.raises(TimeoutError):
        until(lambda: "Trial 2" in job.log(second), 6)
    second.write(f"{job.output_dir}/go", "")
    job.await_end()

    result = job.status()
    assert (result["state"], result["score"], result["nodes"][1]["score"]) == ("lost", None, 3)
    assert states(result) == ["succeeded", "lost", "lost"]


def test_a_broken_or_multi_node_config_and_no_right_to_drop_the_cache_are_refused(make_series):
    configs = {"node2": "export A=1\nif then\n", "node3": "export DGXNNODES=8\n"}
    host_vars = {host: {"trials_config": "/tmp/@{MUSTER_JOB}.sh"} for host in ("node2", "node3", "node4")}
    job = make_series(4, host_vars=host_vars, trials_clear_caches=None)
    for node in job.nodes[1:3]:
        node.write(f"/tmp/{job.name}.sh", configs[node.name])

    run(job, job_command="benchmark.py").fails(
        "node1: this user may not drop the page cache",
        f"node2: the config /tmp/{job.name}.sh is broken: /tmp/{job.name}.sh: line 2",
        f"node3: the config /tmp/{job.name}.sh is for 8 nodes",
        f"node4: the config /tmp/{job.name}.sh was not found",
    )
    assert not job.processes()
