"""One job in the lab: its nodes, a controller, and what it leaves on the nodes."""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tools.lab.controller import Controller, Play
from tools.lab.lab import ROOT, Lab
from tools.lab.node import Node, Process
from tools.lab.waiting import until

PROGRAMS = ROOT / "tests/lab/programs"
STATE = ".local/state/muster"


class Job:
    """A job with a name of its own on the lab's first nodes. `settings` go to each launch, and to no other playbook."""

    def __init__(
        self,
        lab: Lab,
        nodes: int = 2,
        *,
        spares: int = 0,
        user: str = "trainer",
        host_vars: Mapping[str, Mapping[str, Any]] | None = None,
        **settings: Any,
    ) -> None:
        hosts = [replace(node, user=user) for node in lab.nodes()[: nodes + spares]]
        self.name = f"job-{uuid.uuid4().hex[:8]}"
        self.nodes, self.spares = hosts[:nodes], hosts[nodes:]
        self.output_dir = f"/shared/{self.name}"
        self.settings = {"job_source": str(PROGRAMS), "job_output_dir": self.output_dir, **settings}
        groups = {"master": self.nodes[:1], "workers": self.nodes[1:], "spares": self.spares}
        self.controller = Controller(lab.inventory(groups, host_vars or {}))
        self._earlier = {node: {(p.pid, p.command) for p in node.processes()} for node in hosts}

    def start(self, playbook: str | Path, *options: str, **variables: Any) -> Play:
        """Start a playbook for this job and return at once. A variable set to None is left out."""
        variables = {"job_name": self.name, **variables}
        return self.controller.start(playbook, options, {k: v for k, v in variables.items() if v is not None})

    def play(self, playbook: str | Path, *options: str, **variables: Any) -> Play:
        return self.start(playbook, *options, **variables).wait()

    def start_launch(self, command: str | Sequence[str] | None, *options: str, **variables: Any) -> Play:
        """Start `fsdp` with one of the test programs, or with the bundled example if the command is None."""
        program = {"job_command": command} if command else {"job_source": None}
        return self.start("fsdp", *options, **{**self.settings, **program, **variables})

    def launch(self, command: str | Sequence[str] | None, *options: str, **variables: Any) -> Play:
        return self.start_launch(command, *options, **variables).wait()

    def status(self) -> Any:
        return self.play("status").succeeds().result

    def folder(self, node: Node, attempt: int = 1) -> str:
        return f"{STATE}/jobs/{self.name}/{node.name}/attempt-{attempt}"

    def log(self, node: Node, attempt: int = 1) -> str:
        """The lines of all the node's ranks so far."""
        return node.read(f"{self.folder(node, attempt)}/node.log")

    def record(self, node: Node, attempt: int = 1) -> Any:
        return json.loads(until(lambda: node.read(f"{self.folder(node, attempt)}/record.json")))

    def await_log(self, text: str, *nodes: Node, attempt: int = 1, seconds: float = 120) -> None:
        """Wait until each of these nodes, or else each of the job's, has logged the text."""
        until(lambda: all(text in self.log(node, attempt) for node in nodes or self.nodes), seconds)

    def reports(self, attempt: int = 1) -> list[Any]:
        """What each rank of report.py has printed, node by node and by rank within a node."""
        lines = [line for node in self.nodes for line in sorted(self.log(node, attempt).splitlines())]
        return [json.loads(line.split("] report ", 1)[1]) for line in lines if "] report " in line]

    def await_end(self, *nodes: Node, seconds: float = 120) -> None:
        """Wait, with no controller, until the job has no process on these nodes or else on any."""
        until(lambda: not self.processes(*nodes), seconds)

    def processes(self, *nodes: Node) -> list[Process]:
        """The user's processes that are newer than this object, on these nodes or else on all that are up.

        It waits for the fork that records a launch, which nothing else waits for.
        """

        def newer() -> list[Process]:
            return [
                process
                for node in nodes or filter(Node.is_running, self._earlier)
                for process in node.processes()
                if (process.pid, process.command) not in self._earlier[node]
            ]

        found, deadline = newer(), time.monotonic() + 60
        while time.monotonic() < deadline and any("muster.train record" in each.command for each in found):
            found = newer()
        return found

    def ranks(self, node: Node, program: str) -> list[int]:
        """The pids of the node's ranks, which have the program in their command line and no children."""
        processes = self.processes(node)
        parents = {process.parent for process in processes}
        return [process.pid for process in processes if program in process.command and process.pid not in parents]

    def close(self) -> None:
        """Give the nodes back as they were found. The job's records and logs stay, for a look after a failure."""
        self.controller.close()
        for node in self._earlier:
            if node.is_running():
                self._kill_processes(node)
            node.restore()

    def _kill_processes(self, node: Node) -> None:
        def none_left() -> bool:
            processes = self.processes(node)
            node.kill(processes)
            return not processes

        until(none_left)
