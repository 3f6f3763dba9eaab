"""`job_launcher: node`: the command once on each node, for launchers and wrappers that start their own ranks."""

from __future__ import annotations

from .._runtimes.base import Starter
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
        return RankCommand(super().rank_command().argv, signal_group=True)
