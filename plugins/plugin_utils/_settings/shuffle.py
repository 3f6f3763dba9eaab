"""The `shuffle_` variables, and the mpirun job that they make for each transport."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._job.means import BENCHMARK
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from .._variables.convert import Transport
from .._variables.reader import Variables

BUNDLED = "mpi_shuffle.py"


_PROFILES = {Transport.AUTO: (), Transport.TCP: ("ucx_tcp",), Transport.TCP_TUNED: ("ucx_tcp_tuned",)}
# 20 partitions of 1 GiB for each rank.
_ARGUMENTS = ("-w", "3", "-r", "10", "-g", "-s", "-x", "-n", "268435456", "-p", "20", "-o", "8")
# Left to itself, Open MPI passes UCX over where there is no InfiniBand, and every row would measure the same thing.
_MPI_OVER_UCX = {"OMPI_MCA_pml": "ucx", "OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}


def read_transports(variables: Variables) -> tuple[Transport, ...]:
    return tuple(map(Transport, variables.read("shuffle_transports") or Transport))


def complete(settings: Settings, variables: Variables) -> Settings:
    options = settings.options
    transport = variables.get("_shuffle_bench_transport", Transport, Transport.AUTO)
    for profile in {"ucx_tcp", "ucx_tcp_tuned"} & {*settings.env_profiles}:
        raise Refusal(f"job_env_profiles has {profile}, which would reach every run", "Use shuffle_transports.")
    if "UCX_TLS" in settings.env:
        raise Refusal("job_env has UCX_TLS, which would reach every run", "Set it in shuffle_transport_env.")
    has_command = bool(variables.read("job_command"))
    conda_env, arguments = options.get("shuffle_conda_env"), options.get("shuffle_args")
    env = {"RAPIDSMPF_UCXX_PROGRESS_MODE": settings.value("shuffle_progress_mode")}
    if conda_env:
        settings = replace(settings, venv=conda_env if "/" in conda_env else f"~/miniforge3/envs/{conda_env}")
    if conda_env and not has_command:
        arguments = _ARGUMENTS if arguments is None else arguments
        settings = replace(settings, source="", command=(BENCHMARK, *(() if "-C" in arguments else ("-C", "ucxx"))))
    elif not has_command:
        env = _MPI_OVER_UCX
    return replace(
        settings,
        command=(*settings.command, *(arguments or ())),
        env={**env, **settings.env, **options.get("shuffle_transport_env", {}).get(transport, {})},
        env_profiles=(*settings.env_profiles, *_PROFILES[transport]),
        options={"binder_enabled": True, **options},
    )
