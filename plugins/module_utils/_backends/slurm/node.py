"""The task that srun starts on each node: it checks the node, then runs the supervisor."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import signal
import tempfile
from dataclasses import replace
from functools import partial
from typing import Mapping

from ..._job.addressing import Candidate
from ..._job.folder import JobFolder, make_private, write_durably
from ..._job.masking import mask
from ..._job.model import Member, Refusal, State, refusal_for
from ..._job.plan import Site, plan_node
from ..._job.roster import Hello
from ..._job.settings import Settings
from ..._keeper.boot import Boot
from ..._keeper.hooks import Hooks
from ..._keeper.logs.recovery import LogRecovery
from ..._keeper.loop import Loop
from ..._keeper.protocol import BEAT, FILE_SECONDS, SLACK, Halt, Order, Phase, Report, Step
from ..._keeper.supervisor import Supervisor
from ..._launchers.gpu_choice import require_reserved
from ..._launchers.registry import engine_for
from ..._node import gpus, launches, network, processes, software, storage
from ..._node.shell import prepare_site
from ..._runtimes.registry import runtime_for
from . import allocated_gpus
from .submission import Submission
from .wire import PULSE, AwakeClock, Down, Introduction, Pipes, Up, pack_up, unpack_down


def procs_of(settings: Settings, environ: Mapping[str, str]) -> int:
    """One for each GPU that the allocation has here. SLURM_GPUS_PER_NODE would only repeat the request's words."""
    if settings.procs_per_node or settings.gpus is not None:
        return settings.procs_per_node or len(settings.gpus or ()) or 1
    counted = environ.get("SLURM_GPUS_ON_NODE", "")
    listed = environ.get("SLURM_STEP_GPUS") or environ.get("CUDA_VISIBLE_DEVICES", "")
    if not (counted or listed) and settings.options.get("sbatch_exclusive") is True:  # all that the node has
        return len(gpus.select(gpus.discover(environ), None)) or len(environ.get("SLURM_JOB_GPUS", "").split(","))
    return int(counted) or 1 if counted.isdecimal() else listed.count(",") + 1


class SrunLink:
    """The supervisor's link under Slurm."""

    lease_end = math.inf
    """Silence is measured in `exchange` instead, on a clock that stands still while the job is suspended."""

    def __init__(self, loop: Loop, settings: Settings, task: int, pipes: Pipes) -> None:
        self._loop, self._settings, self._task, self._pipes = loop, settings, task, pipes
        self._clock = AwakeClock()
        self._order = Order(0, Step.GATHER)
        self._told: Report | None = None
        self._signal = 0
        self._heard = self._told_at = 0.0
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.on_signal(number, partial(setattr, self, "_signal", number))

    def join(self, introduction: Introduction) -> Down | None:
        """Waits for the first order. None if none will come."""
        self._pipes.send(pack_up(self._task, Up(introduction)))
        while not introduction.problem and not self._pipes.closed:
            self._loop.wait(BEAT)
            self._pipes.send()
            for first in map(unpack_down, self._pipes.lines()):
                self._order, self._heard = first.order, self._clock.now()
                return first
        return None

    def exchange(self, report: Report, progress: int, now: float) -> Order:
        changed = report != self._told
        if changed or now - self._told_at >= PULSE:
            self._pipes.send(pack_up(self._task, Up(None, report if changed else None, now, progress, self._signal)))
            self._told, self._told_at = report, now
        awake = self._clock.now()
        for line in self._pipes.lines():
            self._order, self._heard = unpack_down(line).order, awake
        cut_off = self._pipes.closed or awake - self._heard > self._settings.lease + SLACK
        order = replace(self._order, step=Step.END) if cut_off else self._order
        if self._signal != signal.SIGTERM or report.phase >= Phase.CLEAR:
            return order
        # When Slurm ends a job, srun may go first. The ranks keep their grace period all the same.
        grace = min(self._settings.stop_grace, order.halt.grace if order.halt else math.inf)
        halt = Halt(signal.SIGTERM, grace, from_slurm=True)
        return Order(order.attempt, Step.SWEEP if order.step >= Step.SWEEP else Step.HALT, halt=halt)


def serve(submission: Submission) -> int:
    settings, host, task = submission.settings, os.environ["SLURMD_NODENAME"], int(os.environ["SLURM_PROCID"])
    loop = Loop()
    # Its own handle, since the interpreter cannot close sys.stdin while a thread reads it.
    link = SrunLink(loop, settings, task, Pipes(loop, open(os.dup(0), "rb"), 1))  # noqa: SIM115
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    processes.adopt_orphans()
    # On the node's own disk: not every shared filesystem takes a socket, and the ranks' shims start from here.
    with tempfile.TemporaryDirectory(prefix="muster-") as local:
        folder, secrets = submission.node_folder(host, local), {}
        try:
            secrets = submission.secrets()
            make_private(folder.log_root)
            write_durably(submission.local_root_note(host), os.fsencode(local))
            site, introduction = _check(submission, folder, host, is_first=task == 0)
        except (Refusal, OSError) as error:
            cause = (error if isinstance(error, Refusal) else refusal_for(error)).cause
            summary, detail = (mask(text, secrets.values()) for text in (cause.summary, cause.detail))
            link.join(Introduction(Hello(Candidate(host)), replace(cause, summary=summary, detail=detail, host=host)))
            return 0
        first = link.join(introduction)
        if first and first.roster:
            launch = replace(submission.launch, members=first.roster.members, port=first.roster.port)
            # With job_preload this task also runs the attempts that follow, which compare the GPUs with these.
            before = first.gpus.get(host, introduction.gpus if settings.value("job_preload") else ())
            boot = Boot(settings, launch, site, folder, first.key, secrets, None, 0, before)
            boot = replace(boot, checkpoints=submission.folder.checkpoints)
            supervisor = Supervisor(loop, boot, link, first.order.attempt, LogRecovery(), list)
            if task == 0 and first.order.attempt == launch.first_attempt:
                whole = submission.folder.sibling(settings.sweep or settings.name)
                packages = software.packages(supervisor.attempt.plan)
                loop.aside(lambda: launches.note_packages(whole, launch.number, packages, secrets.values()))
            while (pause := supervisor.turn()) is not None:
                loop.wait(pause)
            outcome, removals = supervisor.order.outcome, supervisor.leave()
            loop.wait_until(lambda: all(each.is_set() for each in removals), FILE_SECONDS)
            Hooks(folder, secrets).tear_down(supervisor.attempt.plan, outcome.state if outcome else State.STOPPED)
    return 0


def _check(submission: Submission, folder: JobFolder, host: str, *, is_first: bool) -> tuple[Site, Introduction]:
    settings = submission.settings
    # Other nodes and folds write bytecode there meanwhile, under names that come and go.
    shutil.copytree(submission.code, folder.code, ignore=shutil.ignore_patterns("__pycache__"))
    site = prepare_site(settings, host, submission.source_dir)
    site = replace(site, snapshot=site.source_dir)
    alone = replace(submission.launch, members=(Member(host, "127.0.0.1", "lo", 1),))
    plan = plan_node(settings, alone, site, alone.first_attempt)
    site = replace(site, gpus=allocated_gpus.in_place_of(plan.environ, os.environ))
    plan = plan_node(settings, alone, site, plan.attempt)
    require_reserved(plan)
    devices = allocated_gpus.working(plan)
    os.makedirs(plan.output_dir, exist_ok=True)
    if settings.options.get("pycache_enabled"):
        storage.make_own_folder(plan.env["PYTHONPYCACHEPREFIX"], "pycache_dir")
    site = replace(site, image=runtime_for(settings).find_image(plan, folder, check_mode=False))
    engine = engine_for(plan_node(settings, alone, site, plan.attempt), folder)
    engine.check(check_mode=False)
    if settings.port and is_first:
        network.require_free(settings.port, "job_port")
    node = network.candidate(host, settings.network)
    carrier = ""
    with contextlib.suppress(OSError):  # this node's address on the network of Slurm's own traffic
        carrier = network.address_towards(os.environ.get("SLURM_LAUNCH_NODE_IPADDR", ""))
    node = replace(node, addresses=tuple(replace(address, ssh=address.ip == carrier) for address in node.addresses))
    hello = Hello(node, procs_of(settings, site.environ), settings.port or network.free_port())
    return site, Introduction(
        hello, None, engine.versions() if is_first else {}, devices if settings.max_restarts else ()
    )
