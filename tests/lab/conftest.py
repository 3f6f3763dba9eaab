"""Fixtures of the lab tests. Each test process has a lab of its own, which it starts if need be and leaves up."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tools import checkout
from tools.lab.apptainer import ensure_apptainer
from tools.lab.command import Command
from tools.lab.controller import Controller
from tools.lab.dockerd import remove_containers, start_engines
from tools.lab.job import STATE, Job
from tools.lab.lab import Lab


@pytest.fixture(scope="session")
def started_lab():
    lab = Lab.from_environment().sibling(int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")))
    lab.up()
    return lab


@pytest.fixture(autouse=True)
def _faster_plays(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("controller_site")), prepend=os.pathsep)
    monkeypatch.setattr(Controller, "warms_up", True)


@pytest.fixture
def lab(started_lab):
    with started_lab.reserved():
        yield started_lab


@pytest.fixture
def make_job(lab):
    """Makes Jobs, and afterwards ends what they left running and restores their nodes."""
    with ExitStack() as cleanup:

        def make(*args, **kwargs):
            job = Job(lab, *args, **kwargs)
            cleanup.callback(print_logs, job)
            cleanup.callback(job.close)
            return job

        yield make


@pytest.fixture(params=["direct", pytest.param("torchrun", marks=pytest.mark.slow)])
def launcher(request):
    """For what must hold under both launchers. Each torchrun imports torch, which costs seconds."""
    return request.param


@pytest.fixture
def apptainer(lab):
    """Apptainer and an image on every node. `make_job(**apptainer.settings)` runs a job in it."""
    return ensure_apptainer(lab)


@pytest.fixture
def docker(lab):
    """An engine with an image on the first two nodes. `make_job(**docker.settings)` runs a job in it."""
    nodes = lab.nodes()[:2]
    yield start_engines(nodes)
    remove_containers(nodes)


@pytest.fixture
def fill_small_disk():
    """Fills a node's /small, a disk of 3 MB, and empties it afterwards."""
    with ExitStack() as cleanup:

        def fill(node):
            cleanup.callback(node.run, "find /small -mindepth 1 -delete", user="root")
            node.run("! cat /dev/zero >/small/filling 2>&-")

        yield fill


def print_logs(job):
    """pytest shows this only for a test that failed."""
    for node in job.nodes + job.spares:
        print(node.run(f"tail -vn 25 {STATE}/jobs/{job.name}/{node.name}/*/{{node.log,record.json}} 2>&- || true"))


@pytest.fixture
def add_ipv6(lab):
    """Gives a node an address on the lab's own network. The settings are those of the node's network namespace."""
    nodes = []

    def add(node):
        nodes.append(node)
        address = f"fd6d:7573::{len(nodes)}"
        script = 'sysctl -q net.ipv6.conf.{lo,"$1"}.disable_ipv6=0 && ip address replace "$2/64" dev "$1" nodad'
        node.run(script, node.interface, address, user="root")
        return address

    yield add
    for node in nodes:
        node.run('sysctl -q net.ipv6.conf.{lo,"$1"}.disable_ipv6=1', node.interface, user="root")


@pytest.fixture(scope="session")
def installed_command(tmp_path_factory):
    return checkout.install_command(tmp_path_factory.mktemp("command"))


@pytest.fixture
def command_for(installed_command):
    """The command, from a wheel outside the work tree, in a project that has the job's settings and inventory."""
    return lambda job: Command(installed_command, job.controller, {"job_name": job.name, **job.settings})
