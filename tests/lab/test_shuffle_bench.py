"""The comparison of transports. The lab's user may not tune the kernel; the guest's tests do."""

import json

import pytest

from tools.lab import report
from tools.lab.job import PROGRAMS
from tools.lab.open_mpi import ensure_open_mpi_5

BENCHMARK = "libcudf_streaming_bench_shuffle"
TCP = "tcp,cuda_copy,cuda_ipc,sm,self"


@pytest.fixture
def conda_job(make_job):
    """A job whose nodes have a conda environment of its name, with the benchmark's stand-in."""
    job = make_job(2)
    prefix = f"miniforge3/envs/{job.name}"
    for node in job.nodes:
        node.write(f"{prefix}/bin/{BENCHMARK}", (PROGRAMS / "stand_in" / BENCHMARK).read_text(), "755")
        node.run('mkdir "$1/conda-meta"', prefix)
    return job


@pytest.mark.slow
def test_the_bundled_shuffle_is_compared_over_three_transports(make_job, lab):
    job = make_job(2)
    env = {"OMPI_MCA_mpi_yield_when_idle": "1", "UCX_LOG_LEVEL": "info"}
    given = {"job_venv": ensure_open_mpi_5(lab), "job_env": env, "shuffle_args": "-n 4096 -w 1 -r 2"}
    play = job.start("shuffle_bench", job_output_dir=job.output_dir, **given).wait(3 * 180)
    play.succeeds("with the bundled mpi4py shuffle", "* tcp_tuned: the limits were not raised on node1, node2.")

    rows = play.result["comparison"]
    assert [(row["transport"], row["attempt"]) for row in rows] == [("auto", 1), ("tcp", 2), ("tcp_tuned", 3)]
    for row in rows:
        assert row["global_throughput"] == pytest.approx(2 * row["local_throughput"], rel=0.01)
        assert 0 < row["seconds"] <= row["slowest_seconds"]
    for node in job.nodes:
        # UCX itself logs the variables that it has taken, and the lanes that it has chosen.
        logs = [job.log(node, attempt) for attempt in (1, 2, 3)]
        taken = [next(line for line in log.splitlines() if "UCX_* env variable" in line) for log in logs]
        assert [f"UCX_TLS={TCP}" in line for line in taken] == [False, True, True]
        assert ["UCX_TCP_SNDBUF=4M" in line for line in taken] == [False, False, True]
        assert all(f"tcp/{node.interface}" in log and "binder: " in log for log in logs)

    assert json.loads(job.nodes[0].read(play.result["comparison_file"]))["comparison"] == rows
    assert job.play("status").succeeds("TRANSPORT", "tcp_tuned*").result["comparison"] == rows
    assert job.processes() == []


def test_the_bundled_shuffle_also_runs_over_ucx_with_the_systems_open_mpi(make_job):
    job = make_job(2)
    env = {"OMPI_MCA_mpi_yield_when_idle": "1", "UCX_LOG_LEVEL": "info"}
    job.play("shuffle_bench", job_venv="", job_env=env, shuffle_transports="tcp", shuffle_args="-n 64").succeeds()
    assert f"tcp/{job.nodes[1].interface}" in job.log(job.nodes[1])


def test_the_real_benchmark_gets_its_default_arguments_and_every_ranks_figures_count(conda_job):
    job = conda_job
    own = {"tcp_tuned": {"UCX_TCP_SNDBUF": "8M"}}
    given = {"shuffle_conda_env": job.name, "shuffle_transports": "tcp_tuned", "shuffle_transport_env": own}
    (row,) = job.play("shuffle_bench", **given).succeeds(BENCHMARK, "4.00 GiB/s").result["comparison"]
    assert (row["seconds"], row["slowest_seconds"], row["global_throughput"]) == (1, 1.5, 4 << 30)
    arguments = "-C ucxx -w 3 -r 10 -g -s -x -n 268435456 -p 20 -o 8"
    assert f"arguments: {arguments}; thread-polling; {TCP}; 8M" in job.log(job.nodes[1])
    shown = report.sections(job)
    assert "tcp_tuned succeeded 4.00 GiB/s 1.00" in shown["comparison"]
    assert all(words in shown["setup"] for words in ("MPI Open MPI", arguments, "mpirun"))


def test_a_run_without_figures_fails_and_ends_the_series(conda_job):
    job = conda_job
    play = job.play("shuffle_bench", shuffle_conda_env=job.name, job_env={"SILENT_RANK": "1"})
    result = play.fails("node2: rank 1 left no `means:` line").result
    assert (result["state"], result["attempt"]) == ("failed", 1)
    assert [(row["state"], row["seconds"]) for row in result["comparison"]] == [("failed", None)]


def test_check_mode_shows_each_run_and_bad_input_is_refused_first(conda_job):
    job = conda_job
    given = {"shuffle_conda_env": job.name, "binder_path": f"~/{job.name}.sh"}
    refused = job.play("shuffle_bench", shuffle_transports="tcp,efa", **given).fails("shuffle_transports", "tcp_tuned")
    assert refused.result["cause"]["kind"] == "refused"
    job.play("shuffle_bench", "--check", shuffle_conda_env="absent").fails("envs/absent", "correct shuffle_conda_env")
    job.play("shuffle_bench", "--check", shuffle_transports="tcp,tcp_tuned", **given).succeeds("UCX_TCP_SNDBUF=4M")
    assert not job.nodes[0].exists(f"{job.name}.sh")
