"""Checkpoints together with containers and mpirun, on nodes with disks of their own."""

import pytest

from tools.lab.waiting import until


@pytest.mark.parametrize("way", ["docker", "mpirun"])
def test_a_file_in_the_snapshot_that_a_crash_has_torn_comes_back_on_every_node(make_job, request, way):
    settings = request.getfixturevalue("docker").settings if way == "docker" else {}
    job = make_job(2, **settings, job_max_restarts=1, job_resume_args="@{MUSTER_CHECKPOINT}")
    words = {
        "job_command": "saver.py out 3 @{MUSTER_OUTPUT}/go",
        **({"job_launcher": "direct"} if way == "docker" else {}),
    }
    job.play("fsdp" if way == "docker" else "mpirun", **{**job.settings, **words}).succeeds()
    until(lambda: job.record(job.nodes[1])["checkpoints"]["newest"])
    job.nodes[0].write(f"{job.output_dir}/go", "")

    result = job.play("wait").succeeds().result
    assert (result["checkpoint"]["step"], result["checkpoint"]["hosts"]) == (7, ["node1", "node2"])
    for node in job.nodes:
        assert f"resumed {{'step': 7}} from /home/trainer/{job.folder(node, 2)[:-10]}/source/out" in job.log(node, 2)
