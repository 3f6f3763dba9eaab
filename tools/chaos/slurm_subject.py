"""The job of a case under Slurm. The rack's last blade is the login node, and the others compute."""

from collections.abc import Sequence
from typing import Any

from tools.chaos.seeds import NODES
from tools.chaos.subject import NAME, Run, Subject
from tools.lab.rack import COMMON, Blade

_STATE = f"{COMMON}/state"


class SlurmSubject(Subject):
    @property
    def _login(self) -> Blade:
        return self.rack.blades[-1]

    def _groups(self) -> dict[str, list[Blade]]:
        return {"slurm_login": [self._login]}

    def start(self, playbook: str, **variables: Any) -> Run:
        if playbook == "launch":
            self.until(
                "Slurm's nodes", lambda: self._login.run("sinfo -h -p main -t idle -o %D || true").strip() == str(NODES)
            )
        return super().start(playbook, job_state_dir=_STATE, **variables)

    def supervisors(self, blade: Blade, shim: int) -> dict[str, int]:
        """The task that srun has started is the shim's first ancestor."""
        parents, task = {process.pid: process.parent for process in blade.processes()}, shim
        while parents[task] in parents:
            task = parents[task]
        return {"keeper": task}

    def folder(self, host: str) -> str:
        job = f"{_STATE}/jobs/{NAME}/{self._login.name}"
        return job if host == self._login.name else f"{job}/nodes/{host}"

    def _is_empty(self, blades: Sequence[Blade] = ()) -> bool:
        """A requeued job has no process while it waits."""
        return super()._is_empty(blades) and not self._login.run("squeue -h")
