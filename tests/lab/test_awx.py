"""The AWX templates that need real nodes. tests/awx has the others."""

import json

import pytest

from tests.awx.running import Site, loaded_awx
from tools.lab.open_mpi import ensure_open_mpi_5
from tools.lab.slurm import Cluster, SlurmJob

# Loading the stand-in takes most of a minute, so one process runs all these tests.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("awx-lab")]

POLITE = "OMPI_MCA_mpi_yield_when_idle=1"


@pytest.fixture(scope="module")
def awx(tmp_path_factory):
    with loaded_awx(tmp_path_factory.mktemp("awx")) as loaded:
        yield loaded


def site_of(awx, job, **settings):
    """The job's nodes, with its settings in the inventory."""
    inventory = json.loads(job.controller.inventory.read_text())
    return Site(awx, json.dumps({**inventory, "all": {"vars": {**job.settings, **settings}}}))


def test_prepare_sets_nodes_up_and_undoes_it(awx, make_job):
    job = make_job(1)
    with site_of(awx, job, binder_path=f"{job.output_dir}/binder.sh", pycache_dir=f"/tmp/{job.name}") as site:
        site.launch("prepare", tcp_tuning_enabled="false", python_env_requirements="").succeeds()
        assert job.nodes[0].exists(f"{job.output_dir}/binder.sh")
        site.launch("prepare", prepare_state="absent").succeeds()
        assert not job.nodes[0].exists(f"{job.output_dir}/binder.sh")


def test_mpirun_and_the_shuffle_benchmark(awx, make_job, lab):
    job = make_job(2, host_vars={name: {"job_venv": ""} for name in ("node1", "node2")})
    answers = {"job_name": job.name, "job_env": POLITE}
    with site_of(awx, job, job_source="") as site:
        plain = site.launch("mpirun", job_procs_per_node="2", job_wait="true", mpirun_args="", **answers).succeeds().job
        shuffle = {"shuffle_transports": "tcp", "shuffle_args": "-n 4096 -w 1 -r 1", "binder_enabled": "false"}
        compared = site.launch("shuffle_bench", job_venv=ensure_open_mpi_5(lab), **shuffle, **answers).succeeds().job

    assert (plain["state"], [node["ranks"] for node in plain["nodes"]]) == ("succeeded", [[0, 1], [2, 3]])
    assert [row["transport"] for row in compared["comparison"]] == ["tcp"]


def test_trials_are_scored(awx, make_job, docker):
    job = make_job(1, **docker.settings)
    answers = {"job_command": "benchmark.py 10 20 40", "job_launcher": "node", "job_gpus": "none", "job_wait": "true"}
    answers["job_image"] = docker.settings["job_image"]
    with site_of(awx, job) as site:
        run = site.launch("trials", job_name=job.name, trials_count="3", trials_clear_caches="false", **answers)
        assert run.succeeds().job["score"] == pytest.approx(20)


def test_slurm_and_folds(awx, lab):
    answers = {"job_command": "report.py", "job_launcher": "direct", "job_wait": "true", "sbatch_time": "10:00"}
    with Cluster.of(lab).running() as cluster:
        job = SlurmJob(cluster)
        try:
            with site_of(awx, job) as site:
                run = site.launch("slurm", job_name=job.name, sbatch_nodes="2", sbatch_partition="", **answers)
                assert (run.succeeds().job["state"], len(run.job["nodes"])) == ("succeeded", 2)
                folds = site.launch("folds", job_name=f"{job.name}-cv", folds_list="0-1", **answers).succeeds().job
        finally:
            job.close()

    assert [fold["state"] for fold in folds["folds"]] == ["succeeded", "succeeded"]
