"""Interfaces that carry more than one address."""

from contextlib import ExitStack

import pytest

from tools.lab.open_mpi import ensure_open_mpi_5

SUBNET = "10.213.7"


@pytest.fixture
def job(make_job, request):
    """Its network is each interface's second address. A parameter such as `:1` makes that an alias."""
    job = make_job(2, job_launcher="direct", job_network=f"{SUBNET}.0/24", job_wait=True)
    alias = getattr(request, "param", "")
    with ExitStack() as cleanup:
        for number, node in enumerate(job.nodes, 1):
            address = (f"{SUBNET}.{number}/24", node.interface)
            node.run('ip address replace "$1" dev "$2" label "$2$3"', *address, alias, user="root")
            cleanup.callback(node.run, 'ip address delete "$1" dev "$2"', *address, user="root")
        yield job


def test_where_the_first_addresses_do_not_meet_no_rank_starts_and_the_reason_is_given(job):
    job.nodes[1].cut_off(job.nodes[0])
    cause = job.launch("report.py").fails(f"{SUBNET}.2 is not the first on", "cannot reach node1").result["cause"]
    assert (cause["host"], job.reports(), job.processes()) == ("node2", [], [])


@pytest.mark.slow
def test_where_they_meet_gloo_works(job):
    assert job.launch("all_reduce.py").succeeds().result["address"] == f"{SUBNET}.1"


@pytest.mark.parametrize(
    ("job", "release", "network"),
    [
        ("", 4, "second"),
        (":1", 4, "second"),
        (":1", 4, "first"),
        pytest.param(":1", 5, "second", marks=pytest.mark.slow),
    ],
    indirect=["job"],
)
def test_where_they_meet_open_mpi_works(job, lab, release, network):
    env = {"MODE": "finish", "OMPI_MCA_mpi_yield_when_idle": "1"}
    venv = ensure_open_mpi_5(lab) if release == 5 else ""
    settings = {**job.settings, "job_launcher": None, "job_venv": venv, "job_env": env, "wait_timeout": 60}
    if network == "first":
        settings["job_network"] = None
    result = job.play("mpirun", job_command="mpi_rank.py", **settings).succeeds().result
    assert result["address"] == (job.nodes[0].address if network == "first" else f"{SUBNET}.1")
