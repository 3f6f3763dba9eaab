"""`job_launcher: torchrun`: one agent on each node starts its ranks."""

from __future__ import annotations

import os

from .._job.model import Refusal
from .._node.network import endpoint
from .._runtimes.base import Starter
from .base import Engine


class Torchrun(Engine):
    def starters(self) -> list[Starter]:
        plan = self.plan
        # Underscores, because every release of torch takes them.
        argv = [
            *self._quick_start(),
            self.program(),
            f"--nnodes={len(plan.launch.members)}",
            f"--nproc_per_node={plan.member.procs}",
            f"--rdzv_endpoint={endpoint(plan.launch.master.address, plan.launch.port)}",
            f"--rdzv_id={plan.settings.options.get('torchrun_rendezvous_id', plan.settings.name)}",
            *self._rendezvous(),
            # The keepers restart the whole gang; torchrun's own restart is unreliable across nodes.
            "--max_restarts=0",
            f"--log_dir={self.folder.attempt_dir(plan.attempt)}/torchrun",
            *plan.settings.options.get("torchrun_args", ()),
            "--no_python",
        ]
        python, *arguments = self.runtime.shim(plan, self.folder)
        # torchrun treats a worker's arguments as templates.
        return [Starter("torchrun", (*argv, python, *(word.replace("$", "$$") for word in arguments)))]

    def python(self) -> str:
        """The interpreter that torchrun itself would use."""
        beside = f"{os.path.dirname(self.program())}/python3"
        return self._named_python() or self.runtime.program(beside, self.plan) or super().python()

    def program(self) -> str:
        wanted = f"{self.plan.site.venv}/bin/torchrun" if self.plan.site.venv else "torchrun"
        found = self.runtime.program(wanted, self.plan)
        if found is None:
            raise Refusal(f"{wanted} was not found", "Install torch there, or set job_venv.")
        return found

    def _named_python(self) -> str:
        first_line = self.runtime.first_line(self.program(), self.plan)
        named = first_line[2:] if first_line.startswith("#!/") else ""
        return named if os.path.basename(named).startswith("python") and self.runtime.program(named, self.plan) else ""

    def _quick_start(self) -> tuple[str, ...]:
        """Only where torchrun is a plain Python script on the host. An image's torchrun runs as it is."""
        python = "" if self.plan.settings.image else self._named_python()
        return (python, self.folder.torchrun_main) if python else ()

    def _rendezvous(self) -> list[str]:
        plan = self.plan
        if plan.settings.options.get("torchrun_rendezvous") != "c10d":
            return ["--rdzv_backend=static", f"--node_rank={plan.node_rank}"]
        # Left to itself, c10d guesses who hosts the store and advertises a name that peers may not resolve.
        return [
            "--rdzv_backend=c10d",
            f"--rdzv_conf=is_host={int(plan.node_rank == 0)}",
            f"--local_addr={plan.member.address}",
        ]
