"""One node's part of one attempt: the task that srun starts there."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import tempfile
from dataclasses import replace
from functools import partial
from typing import Mapping

from .._engines.registry import engine_for
from .._job.addressing import Candidate
from .._job.masking import mask
from .._job.model import Launch, Member, Refusal, refusal_for
from .._job.plan import Site, plan_node
from .._job.settings import Settings
from .._keeper.loop import Loop
from .._keeper.outputs import Outputs
from .._keeper.protocol import BEAT, SHORT_GRACE, SLACK, Order, Phase, Report, Step
from .._keeper.ranks.attempt import Attempt
from .._node import network, processes, storage
from .._node.processes import uptime
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from .submission import Submission
from .wire import PULSE, AwakeClock, Down, Hello, Inbox, Up, pack_up, unpack_down


def procs_of(settings: Settings, environ: Mapping[str, str]) -> int:
    """One for each GPU that the allocation has here. SLURM_GPUS_PER_NODE would only repeat the request's words."""
    if settings.procs_per_node or settings.gpus is not None:
        return settings.procs_per_node or len(settings.gpus or ()) or 1
    counted = environ.get("SLURM_GPUS_ON_NODE", "")
    listed = environ.get("SLURM_STEP_GPUS") or environ.get("CUDA_VISIBLE_DEVICES", "")
    return int(counted) or 1 if counted.isdecimal() else listed.count(",") + 1


def serve(submission: Submission) -> int:
    # On the node's own disk: not every shared filesystem takes a socket, and the ranks' shims start from here.
    with tempfile.TemporaryDirectory(prefix="muster-") as local:
        Agent(submission, local).run()
    return 0


class Agent:
    def __init__(self, submission: Submission, local: str) -> None:
        self._submission, self._settings = submission, submission.settings
        self._host, self._task = os.environ["SLURMD_NODENAME"], int(os.environ["SLURM_PROCID"])
        self._folder = submission.node_folder(self._host, local)
        self._loop, self._clock = Loop(), AwakeClock()
        self._secrets: dict[str, str] = {}
        self._signal = 0
        self._down = Down(Order(0, Step.GATHER))
        self._launch: Launch | None = None
        self._heard = 0.0
        self._loop.on_signal(signal.SIGCHLD, lambda: None)
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self._loop.on_signal(number, partial(setattr, self, "_signal", number))
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # Its own handle, since the interpreter cannot close sys.stdin while a thread reads it.
        self._inbox = Inbox(self._loop, open(os.dup(0), "rb"))  # noqa: SIM115 - for the life of the process
        processes.adopt_orphans()

    def run(self) -> None:
        site = self._introduce()
        while site and not self._launch and not self._inbox.closed:
            self._loop.wait(BEAT)
            self._listen()
        if site and self._launch:
            plan = plan_node(self._settings, self._launch, site, self._down.order.attempt)
            outputs = Outputs(plan)
            outputs.remove_marker()
            outputs.begin_attempt(plan)
            self._supervise(Attempt(self._loop, plan, self._folder, self._secrets, list), outputs)

    def _introduce(self) -> Site | None:
        try:
            try:
                site, hello = self._examine()
            except OSError as error:
                raise refusal_for(error) from None
        except Refusal as refusal:
            summary, detail = (
                mask(text, self._secrets.values()) for text in (refusal.cause.summary, refusal.cause.detail)
            )
            problem = replace(refusal.cause, summary=summary, detail=detail, host=self._host)
            self._say(Up(Hello(Candidate(self._host), problem=problem)))
            return None
        self._say(Up(hello))
        return site

    def _examine(self) -> tuple[Site, Hello]:
        settings = self._settings
        self._secrets = self._submission.secrets()
        # Other nodes and folds write bytecode there meanwhile, under names that come and go.
        shutil.copytree(self._submission.code, self._folder.code, ignore=shutil.ignore_patterns("__pycache__"))
        site = prepare_site(settings, self._host, self._submission.source_dir)
        site = replace(site, snapshot=site.source_dir)
        alone = replace(self._submission.launch, members=(Member(self._host, "127.0.0.1", "lo", 1),))
        plan = plan_node(settings, alone, site, alone.first_attempt)
        os.makedirs(plan.output_dir, exist_ok=True)
        if settings.options.get("pycache_enabled"):
            storage.make_own_folder(plan.env["PYTHONPYCACHEPREFIX"], "pycache_dir")
        site = replace(site, image=runtime_for(settings).find_image(plan, self._folder, check_mode=False))
        engine = engine_for(plan_node(settings, alone, site, plan.attempt), self._folder)
        engine.check(check_mode=False)
        if settings.port and self._task == 0:
            network.require_free(settings.port, "job_port")
        carrier = _address_towards(os.environ.get("SLURM_LAUNCH_NODE_IPADDR", ""))
        addresses = tuple(replace(address, ssh=address.ip == carrier) for address in network.addresses())
        network_id = network.identity()
        node = Candidate(self._host, addresses, network_id, settings.network)
        port, versions = settings.port or network.free_port(), None if self._task else engine.versions()
        return site, Hello(node, procs_of(settings, os.environ), port, versions=versions)

    def _supervise(self, attempt: Attempt, outputs: Outputs) -> None:
        told: Report | None = None
        told_at = 0.0
        while True:
            now = uptime()
            self._listen()
            cut_off = self._inbox.closed or self._clock.now() - self._heard > self._settings.lease + SLACK
            self._follow(attempt, now, cut_off=cut_off)
            attempt.update(now)
            processes.reap_orphans(attempt.children)
            report = Report(
                attempt=attempt.plan.attempt,
                phase=attempt.phase,
                node=attempt.node,
                failure=attempt.failures.failure,
                examined=attempt.examined,
                suspect=attempt.suspect,
                stop=self._down.halt is not None,
            )
            changed = report != told
            if changed or now - told_at >= PULSE:
                progress = attempt.logs.progress + outputs.progress()
                self._say(Up(None, report if changed else None, now, progress, self._signal))
                told, told_at = report, now
            if report.phase >= Phase.CLEAR and (cut_off or self._down.order.step is Step.END):
                return
            self._loop.wait(0 if changed else BEAT)

    def _follow(self, attempt: Attempt, now: float, *, cut_off: bool) -> None:
        order, halt, grace = self._down.order, self._down.halt, self._settings.stop_grace
        if halt:
            attempt.halt(halt.grace, now, halt.signal)
        # When Slurm ends a job, srun may go first. The ranks then keep their grace.
        if self._signal == signal.SIGTERM:
            attempt.halt(grace, now)
        elif cut_off or order.hurry or order.step is Step.END:
            attempt.halt(min(grace, SHORT_GRACE), now)
        elif order.step >= Step.HALT:
            attempt.halt(halt.grace if halt else grace, now)
        elif order.step is Step.GATHER:
            attempt.prepare()
        else:
            attempt.run()
        if order.step is Step.EXAMINE:
            attempt.examine()
        elif cut_off or order.step >= Step.SWEEP:
            attempt.sweep()

    def _listen(self) -> None:
        now = self._clock.now()
        for line in self._inbox.lines():
            self._down, self._heard = unpack_down(line), now
            self._launch = self._launch or self._down.launch

    def _say(self, message: Up) -> None:
        with contextlib.suppress(BrokenPipeError):
            for line in pack_up(self._task, message).splitlines(keepends=True):
                os.write(1, line)


def _address_towards(peer: str) -> str:
    """This node's address on the network that Slurm's own traffic uses. Connecting a UDP socket sends nothing."""
    with contextlib.suppress(OSError), socket.socket(network.family_of(peer), socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 9))
        return str(probe.getsockname()[0])
    return ""
