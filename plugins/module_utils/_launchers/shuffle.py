"""One run of the shuffle benchmark: an mpirun job whose nodes read their ranks' figures at the end."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Mapping

from .._job.codec import encode
from .._job.folder import JobFolder
from .._job.means import BENCHMARK, Means, Measured, last_means
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._runtimes.base import Runtime
from .base import RankCommand
from .mpirun import Mpirun


class Shuffle(Mpirun):
    def __init__(self, plan: NodePlan, folder: JobFolder, runtime: Runtime) -> None:
        super().__init__(plan, folder, runtime)
        self._ranks: set[int] = set()
        self._ucx: dict[str, str] = {}

    def rank_command(self) -> RankCommand:
        """The play deploys the binder itself, so in check mode it need not be there yet."""
        plan = self.plan
        if plan.command[0] == BENCHMARK and not self.runtime.program(BENCHMARK, plan):
            raise Refusal(f"{BENCHMARK} was not found", "Install it in that environment, or correct shuffle_conda_env.")
        bare = Mpirun(replace(plan, binder=""), self.folder, self.runtime).rank_command()
        return replace(bare, argv=(plan.binder, *bare.argv)) if plan.binder else bare

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        environ = super().rank_environ(inherited)
        self._ranks.add(self.identify(inherited)[0])
        self._ucx = {name: value for name, value in environ.items() if name.startswith("UCX_")}
        return environ

    def results(self) -> dict[str, Any]:
        means = {str(rank): self._means_of(rank) for rank in sorted(self._ranks)}
        return {"measured": encode(Measured({rank: each for rank, each in means.items() if each}, self._ucx))}

    def _means_of(self, rank: int) -> Means | None:
        path = self.folder.rank_log(self.plan.attempt, rank)
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as log:
            return last_means(log)
        return None
