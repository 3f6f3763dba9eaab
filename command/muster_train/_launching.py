"""`run` and `heal`: which engine and hosts they are for, and what follows the start."""

# Every verb imports this file, and does not pay for the flows.
# ruff: noqa: PLC0415

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Sequence
from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._agent.model import Plan
from ansible_collections.muster.train.plugins.module_utils._job.model import name_some
from ansible_collections.muster.train.plugins.module_utils._job.result import Job
from ansible_collections.muster.train.plugins.plugin_utils._launch.answers import plan_in
from ansible_collections.muster.train.plugins.plugin_utils._output.describe import describe_unchanged
from ansible_collections.muster.train.plugins.plugin_utils._output.meter import Meter
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

from . import _console
from ._play import Play

ENGINES = ("torchrun", "mpirun", "trials", "slurm", "folds")


def engine_of(play: Play) -> str:
    """By the variables of the job, and not those of the inventory, which may serve several engines."""
    raw, given = play.session.variables(), play.session.extra_variables
    named = Variables(raw, play.session.templar(raw)).get("muster_engine", lambda v: convert.choice(v, *ENGINES))
    prefixes, groups = {name.partition("_")[0] for name in given}, raw["groups"]
    if named or "folds" in prefixes:
        return str(named or "folds")
    if "sbatch" in prefixes or (groups.get("slurm_login") and not (groups.get("master") or groups.get("workers"))):
        return "slurm"
    return next((engine for engine in ("trials", "mpirun") if engine in prefixes), "torchrun")


def hosts_of(play: Play, engine: str) -> list[str]:
    if engine in ("slurm", "folds"):
        return play.hosts_in(["slurm_login"], always=False)[:1]
    return (
        play.hosts_in(["master", "workers"], always=False)
        if engine == "trials"
        else play.hosts_in(["master", "workers", "spares"])
    )


def with_source(play: Play) -> Play:
    """Where nothing says where the code is, and the command names a file here, this folder is shipped."""
    read = play.variables.read
    words = list(read("job_command") or ())[:3]
    here = [word for word in words if not os.path.isabs(word) and os.path.isfile(word)]
    module = words[1].partition(".")[0] if words[:1] == ["-m"] and words[1:] else ""
    is_here = here or (module and (os.path.isdir(module) or os.path.isfile(f"{module}.py")))
    return play.on(job_source=".") if is_here and not (read("job_source") or read("job_workdir")) else play


class Launch:
    def __init__(self, play: Play, options: Sequence[str]) -> None:
        """`options` are those that a later verb needs to find the job."""
        self._play, self._options = play.on(job_wait=False), options
        self._name = self._play.variables.read("job_name")
        play.session.on_upload = _Uploads().note

    def hint(self) -> str:
        words = shlex.join([self._name, *self._options])
        return f"Follow: muster logs -f {words}\nStop:   muster stop {words}"

    def run(self, engine: str, *, detach: bool) -> Verdict:
        from ansible_collections.muster.train.plugins.plugin_utils._flows import launch, logs

        crew = self._play.crew()
        with _console.busy():
            if engine in ("slurm", "folds"):
                started = launch.submit(crew, engine, waits=False)
            else:
                lineup = launch.lineup_of_play(crew, engine, asks_others=engine != "trials")
                started = launch.launch(crew, lineup, waits=False)
        verdict = self._see_through(started, plan_in(crew.answers), detach=detach)
        if engine == "trials" and verdict.job and not detach and self._play.variables.read("logs_dest"):
            logs.logs(crew.anew())
        return verdict

    def heal(self) -> Verdict:
        from ansible_collections.muster.train.plugins.plugin_utils._flows import heal

        crew = self._play.crew()
        with _console.busy():
            started = heal.heal(crew)
        return self._see_through(started, plan_in(crew.answers), detach=True)

    def rerun(self, asked: Play, *, detach: bool) -> Verdict:
        """`asked` is about the job whose launch is repeated."""
        from ansible_collections.muster.train.plugins.plugin_utils._flows import rerun

        crew = asked.on(job_wait=False).crew()
        with _console.busy():
            started = rerun.rerun(crew)
        verdict = self._see_through(started, plan_in(crew.answers), detach=detach)
        return replace(verdict, result={**verdict.result, "rerun": started.result["rerun"]})

    def _see_through(self, started: Verdict, plan: Plan | None, *, detach: bool) -> Verdict:
        play, job = self._play, started.job
        if play.check_mode or not (job and plan) or not (job.state.active or (plan.starts and not detach)):
            return started
        brief = _brief(job, plan, started.text) if job.state.active else str(plan.shipment)
        if detach:
            return replace(started, text=f"{brief}\n{self.hint()}")
        _console.conclude(replace(started, text=brief, error=""))
        from ._follow import Follower

        return Follower(play, job, whole_launch=plan.starts).show_until_the_end()


class _Uploads:
    """Shows those of all hosts as one."""

    def __init__(self) -> None:
        self._lock, self._sent = threading.Lock(), dict[str, int]()
        self._meter: Meter | None = None

    def note(self, host: str, sent: int, size: int) -> None:
        if not size:
            return
        with self._lock:
            meter = self._meter = self._meter or Meter("Sending the source", _console.STAGE.set)
            meter.total += 0 if host in self._sent else size
            meter.advance(max(sent - self._sent.get(host, 0), 0))
            self._sent[host] = max(sent, self._sent.get(host, 0))


def _brief(job: Job, plan: Plan, whole: str) -> str:
    """As many lines for 64 nodes as for two."""
    record = job.record
    if record.is_whole or record.launch.heals or record.waiting:
        return whole
    ranks = sum(member.procs for member in record.launch.members)
    where = f"{ranks} rank{'s' * (ranks > 1)} on {name_some(record.launch.hosts)}"
    number = f" (launch {record.launch.number})" if record.launch.number > 1 else ""
    lines = [
        str(plan.shipment) if plan.starts else describe_unchanged(job),
        f"{record.settings.name}: {job.state.value}, attempt {record.attempt}, {where}{number}",
        f"Output: {record.output_dir}",
    ]
    return "\n".join(filter(None, lines))
