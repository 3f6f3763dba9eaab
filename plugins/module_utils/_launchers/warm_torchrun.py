"""`job_launcher: torchrun` with `job_preload`: what torchrun's agent gives the ranks, without the agent.

The agent would import torch in every attempt, and cannot start a rank as a fork. The ranks get its variables, and a
store on the master that is there before them and outlasts them. A node whose ranks start cold does the same, since
agents start no rank until all nodes have one.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, Mapping, Sequence

from .._job.model import Member
from .._runtimes.base import Starter
from .direct import Direct
from .torchrun import WITHOUT_AGENT, Torchrun


class WarmTorchrun(Direct):
    def check(self, *, check_mode: bool) -> dict[str, Any]:
        return {**super().check(check_mode=check_mode), WITHOUT_AGENT: True}

    @classmethod
    def check_gang(cls, facts: Sequence[Mapping[str, Any]], members: Sequence[Member]) -> None:
        Torchrun.check_gang(facts, members)

    @property
    def store_port(self) -> int:
        return 0 if self.plan.node_rank else self.plan.launch.port

    def shared_variables(self) -> dict[str, object]:
        settings = self.plan.settings
        return {
            **super().shared_variables(),
            "TORCHELASTIC_RUN_ID": settings.options.get("torchrun_rendezvous_id", settings.name),
            "TORCHELASTIC_USE_AGENT_STORE": True,
            "TORCHELASTIC_SIGNALS_TO_HANDLE": "SIGTERM,SIGINT,SIGHUP,SIGQUIT",
        }

    def helpers(self) -> list[Starter]:
        argv = (self.python(), self.folder.torchrun_main, f"--only-store={self.store_port}", self.folder.root)
        return [Starter("store", argv)] if self.store_port else []

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        errors = f"{self.folder.attempt_dir(self.plan.attempt)}/error-{inherited['RANK']}.json"
        ours = {"TORCHELASTIC_ERROR_FILE": errors, "_MUSTER_AGENT_PORTS": str(self.plan.launch.port)}
        return {**ours, **super().rank_environ(inherited)}

    def python(self) -> str:
        return self._torchrun.python()

    @cached_property
    def _torchrun(self) -> Torchrun:
        return Torchrun(self.plan, self.folder, self.runtime)
