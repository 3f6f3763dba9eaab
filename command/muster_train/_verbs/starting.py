"""The verbs that start a job, or prepare for one."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict
from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import read_by

from .. import _console, _flags, _launching, _project
from .._console import Status
from .base import CHECK, NAME, Call, muster, verb

_OF_A_LAUNCH = tuple(name for each in _launching.ENGINES for name in read_by(each) if name != "job_wait")
_DETACH = click.option("-d", "--detach", is_flag=True, help="Return once the job has started.")


@muster.command()
@click.argument("hosts", nargs=-1)
@click.option("--venv", help="The environment that has torch on the nodes.")
@click.option("--slurm", is_flag=True, help="The host is a Slurm login node.")
def init(hosts: Sequence[str], venv: str | None, slurm: bool) -> None:
    """Write a job.yml and an inventory.yml.

    The first host is the master. Without hosts, jobs run on this machine.

    \b
        muster init node1 ada@node2:2222 'gpu[01:16]' --venv /opt/venv
    """
    try:
        _console.say("\n".join([*_project.create(hosts, venv, slurm=slurm), "Next: muster run -- train.py"]))
    except (Refusal, OSError) as error:
        _console.note(str(error), "red")
        sys.exit(Status.REFUSED)


@verb(
    *(
        "job_name",
        "job_replace",
        "job_fresh",
        "job_hosts",
        "job_gpus",
        "job_procs_per_node",
        "job_venv",
        "job_image",
        "job_env",
    ),
    *("job_env_file", "job_secret_env", "job_output_dir", "job_max_restarts", "job_time_limit", "job_launcher"),
    *("job_nodes", "job_gpus_per_node", "job_queue", "job_after", "job_sweep", "job_self_heal"),
    rare=(*_OF_A_LAUNCH, "wait_timeout", "logs_dest"),
    allow_interspersed_args=False,
)
@click.argument("command", nargs=-1)
@_DETACH
@click.option(
    "--engine", type=click.Choice(_launching.ENGINES, case_sensitive=False), help="Default: by the variables."
)
@CHECK
def run(call: Call, detach: bool) -> Verdict:
    """Launch a job, and follow it to its end.

    Ctrl-C leaves the job running. Every variable has a flag: job_stall_timeout is --stall-timeout.

    \b
        muster run --name run1 --max-restarts 3 -- train.py --lr 3e-4
        muster run -d --sbatch-nodes 4 --sbatch-gpus-per-node 8 -- train.py
    """
    engine = _launching.engine_of(call.play)
    launch = _launching.Launch(
        _launching.with_source(call.about(None, _launching.hosts_of(call.play, engine))), call.finding
    )
    call.on_interrupt = f"Detached. If the job has started, it runs on.\n{launch.hint()}"
    return launch.run(engine, detach=detach)


@verb("job_force", "job_secret_env", "job_env_file", "job_queue", "heal_max", "heal_allow")
@NAME
@CHECK
def heal(call: Call, name: str | None) -> Verdict:
    """Start a lost or failed job again, with spares for dead nodes, or offer nodes to one that heals itself.

    \b
        muster heal run1 --secret-env HF_TOKEN
    """
    launch = _launching.Launch(call.about(name), call.finding)
    call.on_interrupt = f"Detached. If the job has started, it runs on.\n{launch.hint()}"
    return launch.heal()


@verb(
    *("rerun_launch", "rerun_name", "rerun_fresh", "job_replace", "job_hosts", "job_secret_env", "job_env_file"),
    rare=("job_queue", "job_force", "job_source", "wait_timeout"),
)
@NAME
@_DETACH
@CHECK
def rerun(call: Call, name: str | None, detach: bool) -> Verdict:
    """Launch again the code, command and settings of an earlier launch, and say which packages have changed.

    \b
        muster rerun run1 --launch 2 --name run1-again
    """
    play = call.about(name)
    launch = _launching.Launch(call.about(play.variables.read("rerun_name") or name), call.finding)
    call.on_interrupt = f"Detached. If the job has started, it runs on.\n{launch.hint()}"
    return launch.rerun(play, detach=detach)


@verb("preflight_all_reduce", "job_venv", "job_hosts", "job_gpus", rare=_flags.of_role("preflight"))
def preflight(call: Call) -> Verdict:
    """Check the nodes as a launch would meet them, and name the odd one.

    \b
        muster preflight --all-reduce
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import preflight as flows  # noqa: PLC0415 - only this verb pays for it

    with _console.busy():
        verdict = flows.preflight(call.about(None, call.play.hosts_in(["master", "workers"], always=False)).crew())
    return replace(verdict, error=verdict.error and "The nodes are not ready.")
