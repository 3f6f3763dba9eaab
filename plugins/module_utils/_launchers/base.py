"""An engine says how ranks start.

It never starts the user's command itself. It starts the shim in each rank's place, and the shim gets the command from
the keeper. So no launcher rewrites an argument or sees a secret, and the keeper knows every rank whatever started it.
"""

from __future__ import annotations

import contextlib
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.left_out import why_missing
from .._job.model import Cause, Launch, Login, Member, Refusal
from .._job.plan import NodePlan
from .._job.settings import Settings
from .._node import gpus, network
from .._runtimes.base import Runtime, Starter
from . import nested

if TYPE_CHECKING:
    from .python_command import PythonCommand


@dataclass(frozen=True)
class RankCommand:
    argv: tuple[str, ...]
    signal_group: bool
    """Whether a stop goes to the rank's children too. A wrapper script would not pass it on, while a Python rank
    needs its data loaders alive to finish its step and write a checkpoint."""


class Engine(ABC):
    starts_early = True
    """Whether the starters may run before all nodes have joined, to do their slow imports meanwhile. The shims wait."""
    signals_ranks = False
    """Whether a starter signals its ranks by its own rules, as it may after a failure elsewhere."""
    ends_by_itself = False
    """Whether the starters get the rest of the stop grace to tidy up after the ranks, rather than SIGKILL."""
    peer_loss_codes: tuple[int, ...] = ()
    """Exit codes with which a rank ends, and says nothing, when another has gone."""

    def __init__(self, plan: NodePlan, folder: JobFolder, runtime: Runtime) -> None:
        self.plan = plan
        self.folder = folder
        self.runtime = runtime

    @abstractmethod
    def starters(self) -> list[Starter]:
        """The processes that bring up this node's ranks. Raises Refusal if a program is missing."""

    def processes(self) -> list[Starter]:
        """What the keeper runs: the starters, inside the runtime."""
        return self.runtime.wrap(self.starters(), self.plan, self.folder)

    def configure(self) -> dict[str, str]:
        """Variables that the engine works out on the node. It is asked once, in the check; they beat `job_env`."""
        return {}

    def check(self, *, check_mode: bool) -> dict[str, Any]:
        """Raise Refusal for whatever would keep the ranks from starting. Returns facts for `check_gang`."""
        if self.plan.stage_source:
            from .._node.mirror import require_source  # noqa: PLC0415 - only a job that stages pays for compiling it

            require_source(self.plan.stage_source)
        facts = self.runtime.check(self.plan, self.folder, check_mode=check_mode)
        self.starters()
        self.rank_command()
        self.rank_limits()
        if self.plan.settings.value("job_preload"):
            self.python_command().require_forkable(self.plan.settings.value("job_preload"))
        return facts

    @classmethod  # noqa: B027 - most engines ask nothing
    def check_gang(cls, facts: Sequence[Mapping[str, Any]], members: Sequence[Member]) -> None:
        """Raise Refusal if the nodes do not fit together. `facts` has what `check` returned on each."""

    def login(self, inventory_port: int) -> Login:
        """How the master's starter would reach this node. The port is 0 on the master, and without ssh."""
        return Login()

    def equip(self) -> Launch:
        """Lay out what the node needs until `release`. What the master adds to the launch reaches the workers."""
        return self.plan.launch

    def prepare(self) -> None:
        """Before each attempt's launcher starts. It may block, and raises Refusal if the ranks could not work."""
        plan = self.plan
        if plan.settings.is_gang and self._talks_by_first_address():
            network.require_first_addresses_meet(plan.member, plan.launch.master, plan.launch.port)

    def _talks_by_first_address(self) -> bool:
        """Not if the user has named another interface. gloo alone also takes a label, such as `eth0:1`."""
        plan, interface = self.plan, self.plan.member.interface
        if gpus.is_offered(plan.environ):
            return plan.environ.get("NCCL_SOCKET_IFNAME") == f"={interface}"
        has_label = ":" in interface or ":" in plan.launch.master.interface
        return plan.environ.get("GLOO_SOCKET_IFNAME") == interface and not has_label

    @property
    def local_ranks(self) -> int:
        return self.plan.member.procs

    @property
    def store_port(self) -> int:
        """Where a warm process must host torch's store for all ranks. 0 on a node that hosts none."""
        return 0

    @property
    def default_procs(self) -> int | None:
        """None stands for one for each GPU."""
        return None

    def identify(self, inherited: Mapping[str, str]) -> tuple[int, int]:
        """A shim's rank and node rank, from the variables that it was started with."""
        return int(inherited["RANK"]), int(inherited.get("GROUP_RANK", self.plan.node_rank))

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The launcher has the last word on the rendezvous, since some choose their own."""
        kept = {name: inherited[name] for name in ("MASTER_ADDR", "MASTER_PORT") if name in inherited}
        kept["MUSTER_NODE_RANK"] = str(self.identify(inherited)[1])
        return environment(launcher=inherited, plan=self.runtime.environ(self.plan), process=kept)

    def rank_limits(self) -> list[tuple[int, int, int]]:
        return self.runtime.rank_limits(self.plan)

    def rank_command(self) -> RankCommand:
        argv = self._interpreted(*self.plan.command)
        is_python = os.path.basename(argv[0]).startswith("python")
        if self.plan.binder:
            if not self.runtime.has_file(self.plan.binder, self.plan):
                raise Refusal(f"{self.plan.binder} was not found", "Run the prepare playbook, or correct binder_path.")
            argv = (*self._interpreted(self.plan.binder), *argv)
        return RankCommand(argv, signal_group=not is_python)

    def python_command(self) -> PythonCommand:
        from .python_command import PythonCommand  # noqa: PLC0415 - only a job that preloads pays for compiling it

        binder = self._interpreted(self.plan.binder) if self.plan.binder else ()
        return PythonCommand.parse(self._interpreted(*self.plan.command), binder)

    def require_one_launcher(self, procs: int) -> None:
        """Each of a node's ranks would run the whole training by itself."""
        program = self.plan.command[0]
        if self.plan.settings.launcher != "torchrun" or procs == 1 or program.endswith(".py"):
            return
        if nested.launcher_in(self.plan.command)[0] or self.runtime.starts_ranks(program, self.plan):
            summary = f"{program} starts processes of its own, and each rank ({procs} here) would run it"
            raise Refusal(summary, "Set job_launcher=node, or job_launcher=direct if each rank should.")

    def is_tidying(self) -> bool:
        """Whether a process here that another node's starter brought up has yet to end by itself."""
        return False

    def explain(self, cause: Cause, output: str) -> Cause:
        """Why a starter ended, where the engine reads its output better than the general rules do."""
        return cause

    def results(self) -> dict[str, Any]:
        """The engine's own result keys, once an attempt has ended."""
        return {}

    def versions(self) -> dict[str, str]:
        """For the report. In a container, the node's software is not the job's."""
        from .._node import software  # noqa: PLC0415 - only the start pays for compiling it

        plan, found = self.plan, software.of_host()
        if not plan.settings.image:
            with contextlib.suppress(Refusal):
                named = self.runtime.program(plan.command[0], plan) or ""
                python = named if os.path.basename(named).startswith("python") else self.python()
                found.update(software.of_python(python, plan.environ))
        return found

    def python(self) -> str:
        found = self.runtime.program("python3", self.plan) or self.runtime.program("python", self.plan)
        if found is None:
            raise Refusal("python3 was not found", "Install it there, or set job_venv.")
        return found

    @classmethod  # noqa: B027 - most engines leave nothing
    def release(cls, settings: Settings, folder: JobFolder) -> None:
        """Remove what the job kept on the node while it ran. It may be called any number of times."""

    def _interpreted(self, program: str, *args: str) -> tuple[str, ...]:
        if program.startswith("-"):
            return (self.python(), program, *args)
        exists = self.runtime.has_file(program, self.plan)
        if exists and program.endswith(".py"):
            return (self.python(), program, *args)
        found = self.runtime.program(program, self.plan)
        if found is None and exists:
            found = self.runtime.program(os.path.join(".", program), self.plan)
        first_line = self.runtime.first_line(found or program, self.plan) if found or exists else ""
        if first_line.endswith("\r") and (first_line.startswith("#!") or program.endswith(".sh")):
            summary = f"{program} has Windows line ends (CRLF), which a shell takes for part of each line"
            raise Refusal(summary, "Save it with LF line ends, for example with dos2unix.")
        if found:
            return (found, *args)
        if self.runtime.is_barred(program, self.plan):
            if not first_line.startswith("#!"):
                summary = f"{program} is on a filesystem that is mounted noexec"
                raise Refusal(summary, "Move it, or move the snapshot with job_state_dir.")
            return (*first_line[2:].strip().split(None, 1), program, *args)
        if exists and program.endswith(".sh"):
            return (self.runtime.program("bash", self.plan) or "/bin/sh", program, *args)
        if exists:
            raise Refusal(f"{program} is not executable", "Run chmod +x on it, or name its interpreter in job_command.")
        raise self._not_found(program)

    def _not_found(self, program: str) -> Refusal:
        if not program.startswith("/") and os.path.normpath(self.plan.workdir) == self.plan.site.source_dir:
            import difflib  # noqa: PLC0415 - only a refusal pays for it

            folder, name = os.path.split(program)
            place = os.path.join(self.plan.workdir, folder)
            near = difflib.get_close_matches(name, os.listdir(place), 1, 0.75) if os.path.isdir(place) else []
            guess = f"Did you mean {os.path.join(folder, near[0])}? " if near else ""
            why = why_missing(program, self.plan.settings.left_out, self.plan.site.source_dir, self.plan.workdir)
            summary = f"{program} was not found in job_source or on the PATH"
            return Refusal(summary, why or f"{guess}Correct job_command.")
        where = "" if program.startswith("/") else f" in {self.plan.workdir} or on the PATH"
        return Refusal(
            f"{program} was not found{where}", "Ship it with job_source, or correct job_command or job_workdir."
        )
