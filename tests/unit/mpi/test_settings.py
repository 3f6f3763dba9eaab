"""What an MPI job and the shuffle benchmark make of their variables and their nodes."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Login, Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._launchers.mpirun import Mpirun
from ansible_collections.muster.train.plugins.module_utils._launchers.open_mpi import OpenMpi, data_network
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def settings_of(engine, **variables):
    return read_settings(Variables(variables), "run", engine)[0]


@pytest.mark.parametrize(
    ("engine", "variables", "said"),
    [
        ("mpirun", {"mpirun_args": "-np 4"}, "job_procs_per_node"),
        ("mpirun", {"mpirun_args": "--host=a"}, "job_hosts"),
        ("mpirun", {"mpirun_args": "--mca plm_rsh_agent rsh"}, "mpi_ssh_"),
        ("mpirun", {"mpirun_args": "x : y"}, "second program"),
        ("mpirun", {"job_launcher": "direct"}, "Unset job_launcher"),
        ("mpirun", {"job_command": "mpirun -np 2 solver"}, "each rank"),
        ("mpirun", {"job_image": "ubuntu:24.04"}, "docker does not go with the launcher mpirun"),
        ("mpirun", {"job_image": "a.sif", "job_runtime_args": "--cleanenv"}, "cuts the ranks off"),
        ("shuffle_bench", {"shuffle_transports": "tcp,tcp"}, "each once"),
        ("shuffle_bench", {"shuffle_transports": []}, "one or more"),
        ("shuffle_bench", {"shuffle_transport_env": {"efa": {}}}, "keys are among"),
        ("shuffle_bench", {"job_env_profiles": "ucx_tcp"}, "every run"),
        ("shuffle_bench", {"job_env": {"UCX_TLS": "tcp"}}, "every run"),
    ],
)
def test_what_cannot_work_is_refused(engine, variables, said):
    with pytest.raises(Refusal, match=said):
        settings_of(engine, **variables)


def test_each_default_of_the_real_benchmark_can_be_overridden():
    given = {"shuffle_args": "-C mpi -r 1", "shuffle_progress_mode": "polling", "binder_enabled": "false"}
    settings = settings_of("shuffle_bench", shuffle_conda_env="/opt/rapids", job_venv="/other", **given)
    assert settings.command == ("libcudf_streaming_bench_shuffle", "-C", "mpi", "-r", "1")
    assert (settings.venv, settings.source, settings.options["binder_enabled"]) == ("/opt/rapids", "", False)
    assert settings.env == {"RAPIDSMPF_UCXX_PROGRESS_MODE": "polling"}


@pytest.mark.parametrize(
    ("change", "said"),
    [({"login": Login(port=22)}, "b: no sshd answers on port 22"), ({"login": Login()}, "b: Ansible does not reach"),
     ({"address": "fd00::2"}, "b: .*IPv6")],
)  # fmt: skip
def test_a_worker_that_mpirun_cannot_reach_is_refused(change, said):
    facts = [{"open_mpi": "5.0.1"}] * 2
    master, worker = Member("a", "10.0.0.1", "e", 1), Member("b", "10.0.0.2", "e", 1, login=Login("u", 22, ("key",)))
    Mpirun.check_gang(facts, [master, worker])
    with pytest.raises(Refusal, match=said):
        Mpirun.check_gang(facts, [master, replace(worker, **change)])


@pytest.mark.parametrize(
    ("environ", "has_rdma", "pinned"),
    [
        ({}, False, True),
        ({}, True, False),
        ({"UCX_TLS": "tcp,cuda_copy,cuda_ipc,sm,self"}, True, True),
        ({"UCX_TLS": "srd,tcp"}, True, False),
        ({"UCX_TLS": "^tcp"}, True, False),
        ({"UCX_NET_DEVICES": "x"}, False, False),
    ],
)
def test_ucx_is_kept_to_the_jobs_interface_only_where_that_costs_no_rdma(environ, has_rdma, pinned):
    assert data_network("ens1", environ, has_rdma=has_rdma).get("UCX_NET_DEVICES") == ("ens1" if pinned else None)


@pytest.mark.parametrize(
    ("says", "said"), [("HYDRA build details:", "not Open MPI 4 or 5"), ("mpirun (Open MPI) 3.1.6", "not Open MPI 4")]
)
def test_another_mpi_is_refused(tmp_path, says, said):
    (tmp_path / "mpirun").write_text(f"#!/bin/sh\necho '{says}'\n")
    (tmp_path / "mpirun").chmod(0o755)
    with pytest.raises(Refusal, match=said):
        OpenMpi.find({"PATH": str(tmp_path)})
