"""`job_launcher: torchrun`: one agent on each node starts its ranks."""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import Any, Mapping, Sequence

from .._job.model import Member, Refusal
from .._node import network
from .._runtimes.base import Starter
from .base import Engine

WITHOUT_AGENT = "without_agent"
_AN_ADDRESS = re.compile(r"[0-9.]+|.*:.*")


class Torchrun(Engine):
    signals_ranks = True

    def check(self, *, check_mode: bool) -> dict[str, Any]:
        own = {address.ip for address in network.addresses()}
        for given in filter(_AN_ADDRESS.fullmatch, self._given("local_addr")):
            if given not in own:
                summary = f"torchrun_args has --local_addr {given}, which is not an address of this node"
                raise Refusal(summary, "Leave it out, and choose the nodes' addresses with job_network.")
        return super().check(check_mode=check_mode)

    @classmethod
    def check_gang(cls, facts: Sequence[Mapping[str, Any]], members: Sequence[Member]) -> None:
        for own, member in zip(facts, members):
            if own.get(WITHOUT_AGENT) != facts[0].get(WITHOUT_AGENT):
                summary = f"job_preload is set on only one of {members[0].host} and {member.host}"
                raise Refusal(summary, "Under torchrun, set it on all nodes or on none.", host=member.host)

    def starters(self) -> list[Starter]:
        plan = self.plan
        # Underscores, because every release of torch takes them. Of two options with one name, the later counts.
        argv = [
            *self.launcher,
            f"--nnodes={len(plan.launch.members)}",
            f"--nproc_per_node={plan.member.procs}",
            f"--rdzv_endpoint={network.endpoint(plan.launch.master.address, plan.launch.port)}",
            f"--rdzv_id={plan.settings.options.get('torchrun_rendezvous_id', plan.settings.name)}",
            *self._rendezvous(),
            # The keepers restart the whole gang; torchrun's own restart is unreliable across nodes.
            "--max_restarts=0",
            f"--log_dir={self.folder.attempt_dir(plan.attempt)}/torchrun",
            *self._args,
            *self._store_host(),
            "--no_python",
        ]
        python, *arguments = self.runtime.shim(plan, self.folder)
        # torchrun treats a worker's arguments as templates.
        return [Starter("torchrun", (*argv, python, *(word.replace("$", "$$") for word in arguments)))]

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = super().rank_environ(inherited)
        # For `_muster_store`. Under c10d, the agent has a second store for the ranks.
        environ["_MUSTER_AGENT_PORTS"] = f"{self.plan.launch.port} {environ['MASTER_PORT']}"
        if self._given("virtual_local_rank"):  # torchrun has given each rank one GPU to see
            environ["CUDA_VISIBLE_DEVICES"] = inherited["CUDA_VISIBLE_DEVICES"]
        return environ

    @cached_property
    def launcher(self) -> tuple[str, ...]:
        """The environment's own Python. Its `bin/torchrun` may be missing, or name a place that it was copied from."""
        python = super().python()
        if self.runtime.has_torch(python, self.plan):
            return (python, self.folder.torchrun_main)
        script = None if self.plan.settings.venv else self.runtime.program("torchrun", self.plan)
        if script is None:
            raise Refusal(f"torch was not found in {python}", "Install torch there, or set job_venv.")
        return (script,)

    def python(self) -> str:
        """The interpreter that torchrun itself uses."""
        if len(self.launcher) > 1:
            return self.launcher[0]
        named = self.runtime.first_line(self.launcher[0], self.plan)[2:].strip()
        named = (
            named if os.path.basename(named).startswith("python") else f"{os.path.dirname(self.launcher[0])}/python3"
        )
        return self.runtime.program(named, self.plan) or super().python()

    @property
    def _args(self) -> list[str]:
        return list(self.plan.settings.options.get("torchrun_args", ()))

    def _given(self, option: str) -> list[str]:
        """For each use of the option in `torchrun_args`, the word that would be its value."""
        pairs = ((*word.partition("="), after) for word, after in zip(self._args, [*self._args[1:], ""]))
        return [
            value if sign else after for name, sign, value, after in pairs if name.replace("-", "_") == f"__{option}"
        ]

    @property
    def _is_c10d(self) -> bool:
        return bool(self.plan.settings.value("torchrun_rendezvous") == "c10d")

    def _rendezvous(self) -> list[str]:
        if not self._is_c10d:
            return ["--rdzv_backend=static", f"--node_rank={self.plan.node_rank}"]
        # Left to itself, c10d advertises a name that peers may not resolve.
        return ["--rdzv_backend=c10d", f"--local_addr={self.plan.member.address}"]

    def _store_host(self) -> list[str]:
        """Left to itself, c10d guesses who hosts the store. The user's own settings of that option are kept."""
        settings = [*self._given("rdzv_conf"), f"is_host={int(self.plan.node_rank == 0)}"]
        return [f"--rdzv_conf={','.join(settings)}"] if self._is_c10d else []
