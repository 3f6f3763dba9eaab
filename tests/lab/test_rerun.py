"""Running an earlier launch again after its master is lost, in a container, and under Slurm."""

import pytest

from tools.lab.slurm import Cluster, SlurmJob

pytestmark = pytest.mark.slow


def install(job, node, version):
    """The name of a package's metadata is all that counts."""
    node.run('rm -rf "$1"; mkdir -p "$1/lib-$2.dist-info"', f"/shared/{job.name}.site", version)
    return {"job_env": {"PYTHONPATH": f"/shared/{job.name}.site"}}


def test_a_healed_launch_keeps_its_number_and_runs_again_without_its_master(make_job):
    job = make_job(3, spares=1, job_launcher="direct", job_lease=2)
    job.launch(["puppet.py", "2/* exit 0", "3/* exit 0"]).succeeds()
    job.await_log("is up")
    job.nodes[0].stop()
    job.await_end()
    assert job.play("heal", "--timeout=5", job_wait=True).succeeds().result["launch_number"] == 1

    again = job.play("rerun", "--timeout=5", job_wait=True).succeeds("and now has node4, node2, node3").result
    assert (again["state"], again["launch_number"], again["rerun"]["packages"]) == ("succeeded", 2, [])


@pytest.mark.parametrize("runtime", ["docker", "apptainer"])
def test_the_packages_of_a_job_in_an_image_are_those_inside(make_job, request, runtime):
    settings = request.getfixturevalue(runtime).settings
    job = make_job(2, job_launcher="direct", **settings)
    mounts = [*settings["job_mounts"], f"/shared/{job.name}.site:/site"]
    given = install(job, job.nodes[0], "1") | {"job_env": {"PYTHONPATH": "/site"}, "job_mounts": mounts}
    job.launch(["report.py"], job_wait=True, **given).succeeds()
    install(job, job.nodes[0], "2")

    job.play("rerun", job_wait=True).succeeds("node1, node2: packages have changed since launch 1: lib 1 -> 2.")
    assert [report["in_image"] for report in job.reports(2)] == [True, True]


def test_a_slurm_sweep_runs_again_and_its_packages_come_from_a_compute_node(started_lab, tmp_path):
    with started_lab.reserved(), Cluster.of(started_lab).running() as cluster:
        job = SlurmJob(cluster, job_launcher="direct", job_source=str(tmp_path), job_sweep="lr=1,2", job_wait=True)
        try:
            given = install(job, job.login, "1")
            (tmp_path / "train.sh").write_text('echo "step 1 loss $1"')
            job.submit(["sh", "train.sh", "@{lr}"], sbatch_check=False, **given).succeeds("1 (best)")
            (tmp_path / "train.sh").write_text("exit 1")
            install(job, job.login, "2")

            again = job.play("rerun", job_wait=True).succeeds().result
            assert [(run["attempt"], run["state"]) for run in again["runs"]] == [(2, "succeeded")] * 2
            assert again["rerun"]["packages"] == [{"name": "lib", "before": "1", "now": "2", "hosts": [job.login.name]}]
        finally:
            job.close()
