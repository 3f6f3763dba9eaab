"""`job_launcher: direct`: the ranks get torchrun's variables, and no agent has to import torch first."""

from __future__ import annotations

from .._runtimes.base import Starter
from .base import Engine


class Direct(Engine):
    def shared_variables(self) -> dict[str, object]:
        """Those that all of the node's ranks have in common."""
        plan = self.plan
        shared: dict[str, object] = {
            "WORLD_SIZE": plan.world_size,
            "LOCAL_WORLD_SIZE": plan.member.procs,
            "GROUP_RANK": plan.node_rank,
            "GROUP_WORLD_SIZE": len(plan.launch.members),
            "ROLE_NAME": "default",
            "ROLE_WORLD_SIZE": plan.world_size,
            "TORCHELASTIC_RUN_ID": plan.settings.name,
            "TORCHELASTIC_RESTART_COUNT": 0,
            "TORCHELASTIC_MAX_RESTARTS": 0,
            "TORCHELASTIC_USE_AGENT_STORE": False,  # so rank 0 hosts the store
            "TORCH_NCCL_ASYNC_ERROR_HANDLING": plan.environ.get("TORCH_NCCL_ASYNC_ERROR_HANDLING", 1),
        }
        if plan.member.procs > 1:
            shared["OMP_NUM_THREADS"] = plan.environ.get("OMP_NUM_THREADS", 1)
        return shared

    def helpers(self) -> list[Starter]:
        """What runs beside the shims."""
        return []

    def starters(self) -> list[Starter]:
        plan, shared, starters = self.plan, self.shared_variables(), []
        for local_rank in range(plan.member.procs):
            rank = plan.first_rank + local_rank
            env = {**shared, "RANK": rank, "ROLE_RANK": rank, "LOCAL_RANK": local_rank}
            starters.append(
                Starter("muster", self.runtime.shim(plan, self.folder), {key: str(env[key]) for key in env})
            )
        return starters

    def processes(self) -> list[Starter]:
        """One Python starts, and forks the shims."""
        first, *_others = starters = self.starters()
        varying = [name for name in first.env if any(each.env[name] != first.env[name] for each in starters)]
        own = [",".join(f"{name}={each.env[name]}" for name in varying) for each in starters if varying]
        shared = {name: value for name, value in first.env.items() if name not in varying}
        shims = Starter(first.name, (*first.argv, *own), shared)
        return self.runtime.wrap([shims, *self.helpers()], self.plan, self.folder)
