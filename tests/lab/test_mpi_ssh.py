"""The key for an mpirun that is started by hand."""

import json

import pytest

from tools.lab.engine import LabError
from tools.lab.job import STATE
from tools.lab.waiting import until

PLAY = [{"hosts": "master,workers", "gather_facts": False, "roles": ["muster.train.mpi_ssh"]}]


@pytest.fixture
def job(make_job):
    job = make_job(2, host_vars={"node2": {"ansible_port": 2222}})
    job.controller.environment["ANSIBLE_COLLECTIONS_PATH"] = "playbooks/collections"
    (job.controller.folder / "play.yml").write_text(json.dumps(PLAY))
    return job


def play(job, *options, **variables):
    return job.play(job.controller.folder / "play.yml", *options, **variables).succeeds()


def agent(job):
    return f"/home/trainer/{STATE}/mpi_ssh/{job.name}/node1/muster-ssh"


def test_the_key_serves_a_bare_mpirun_from_the_master_alone_until_it_is_removed(job, lab):
    master, worker = job.nodes
    before = worker.read(".ssh/authorized_keys")
    assert play(job, "--check").changed
    assert not master.exists(agent(job))
    assert [play(job).changed, play(job).changed, play(job, "--check").changed] == [True, False, False]

    hosts = f"{master.address},{worker.address}"
    names = master.run('mpirun --mca plm_rsh_agent "$1:ssh" --host "$2" hostname', agent(job), hosts)
    assert sorted(names.split()) == ["node1", "node2"]
    other = lab.nodes()[2]
    other.write(job.name, master.read(agent(job).replace("muster-ssh", "key")), "600")
    options = "-o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    with pytest.raises(LabError, match="Permission denied"):
        other.run(f'trap "rm $1" EXIT; ssh {options} -i "$1" "$2" true', job.name, worker.address)

    assert [play(job, mpi_ssh_state="absent").changed for _time in range(2)] == [True, False]
    assert (master.exists(agent(job)), worker.read(".ssh/authorized_keys")) == (False, before)


def test_a_key_that_nothing_removes_expires(job):
    master, worker = job.nodes
    play(job, mpi_ssh_lifetime=1)
    until(lambda: "Permission denied" in master.run('"$1" "$2" true 2>&1; true', agent(job), worker.address))
    play(job, mpi_ssh_state="absent")
