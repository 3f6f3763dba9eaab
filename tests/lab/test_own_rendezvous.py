"""Scripts that hold a rendezvous of their own under torchrun."""

import pytest


@pytest.mark.parametrize(
    ("nodes", "settings"),
    [
        (1, {}),
        pytest.param(2, {"torchrun_rendezvous": "c10d"}, marks=pytest.mark.slow),
        pytest.param(1, {"job_preload": "torch"}, marks=pytest.mark.slow),
    ],
    ids=["static", "c10d", "preload"],
)
def test_a_script_spawns_its_ranks_on_a_port_of_its_own(make_job, nodes, settings):
    job = make_job(nodes, **settings, job_wait=True, wait_timeout=180)
    job.launch("spawning.py").succeeds()

    for node in job.nodes:
        said = [job.log(node).count(text) for text in ("the job has", "its own group has", "a spawned group has")]
        assert said == [1, 1, 2]
