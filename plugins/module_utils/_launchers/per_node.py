"""`job_launcher: node`: the command once on each node, for launchers and wrappers that start their own ranks."""

from __future__ import annotations

from .._job.folder import write_durably
from .._runtimes.base import Starter
from . import nested
from .base import Engine, RankCommand


class PerNode(Engine):
    @property
    def local_ranks(self) -> int:
        return 1

    def starters(self) -> list[Starter]:
        plan = self.plan
        env = {
            "RANK": str(plan.node_rank),
            "NODE_RANK": str(plan.node_rank),
            "NUM_GPU": str(plan.member.procs),
            "WORLD_SIZE": str(plan.world_size),
        }
        return [Starter("muster", self.runtime.shim(plan, self.folder), env)]

    def rank_command(self) -> RankCommand:
        argv = super().rank_command().argv
        start = len(argv) - len(self.plan.command) if self.plan.binder else 0
        return RankCommand(
            (*argv[:start], *nested.spanning(argv[start:], self.plan, self._hostfile)), signal_group=True
        )

    def prepare(self) -> None:
        super().prepare()
        if nested.launcher_in(self.plan.command)[0] == "deepspeed":
            lines = (f"{host} slots={max(ids) + 1}\n" for host, ids in nested.slots(self.plan).items())
            write_durably(self._hostfile, "".join(lines).encode())

    @property
    def _hostfile(self) -> str:
        return f"{self.folder.root}/hostfile"
