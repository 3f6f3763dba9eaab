"""Scripts that hold a rendezvous of their own under torchrun."""

import pytest


@pytest.mark.parametrize(("nodes", "rendezvous"), [(1, "static"), pytest.param(2, "c10d", marks=pytest.mark.slow)])
def test_a_script_spawns_its_ranks_on_a_port_of_its_own(make_job, nodes, rendezvous):
    job = make_job(nodes, torchrun_rendezvous=rendezvous, job_wait=True, wait_timeout=180)
    job.launch("spawning.py").succeeds()

    for node in job.nodes:
        said = [job.log(node).count(text) for text in ("the job has", "its own group has", "a spawned group has")]
        assert said == [1, 1, 2]
