"""The job of one case, on a rack of its own: running its playbooks, watching its ranks, and keeping the evidence."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.chaos.checker import Census, Claim, Evidence, Life
from tools.chaos.seeds import NODES, Case
from tools.chaos.ways import Setup
from tools.lab.controller import Controller, Play
from tools.lab.job import STATE
from tools.lab.rack import COMMON, Blade, Rack

PATIENCE = 600
"""Far beyond anything that the product waits for here, so that a busy machine makes no finding."""
NAME = "chaos"
_REVIVALS = 5


class StuckError(Exception):
    """The job did not do, in all the time given, what it had to do next."""


@dataclass(frozen=True)
class Run:
    playbook: str
    began: float
    play: Play


class Subject:
    def __init__(self, case: Case, setup: Setup, rack: Rack) -> None:
        self.case, self._setup, self.rack = case, setup, rack
        self.evidence = Evidence()
        self.diary: list[str] = []
        self.blades = {blade.name: blade for blade in rack.blades}
        self.doomed: set[str] = set()
        """Gangs that a fault has hit, and which so no longer count as running."""
        self.controller = Controller(rack.inventory(self._groups()))
        self._began = time.monotonic()
        self.needs_launch = True
        rack.write(f"{COMMON}/rank.py", Path(__file__).with_name("rank.py").read_text())
        self._settings = {
            "job_command": [f"{COMMON}/rank.py", case.on_term],
            "job_procs_per_node": case.ranks_a_node,
            "job_output_dir": COMMON,
            "job_lease": 5,
            "job_stop_grace": 1,
            "job_start_timeout": 60,
            "job_stall_timeout": 7,
            "job_stall_startup_timeout": 60,
            "job_max_restarts": 9,
            "job_self_heal": case.heals_itself,
            "job_fatal_patterns": [".*loss.*loss.*nan"],
            **setup.settings,
        }

    def _groups(self) -> dict[str, list[Blade]]:
        blades = self.rack.blades
        return {"master": blades[:1], "workers": blades[1:NODES], "spares": blades[NODES:]}

    def note(self, text: str) -> None:
        self.diary.append(f"{time.monotonic() - self._began:6.1f} {text}")

    def until(self, what: str, condition: Callable[[], object], pause: float = 0.7) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise StuckError(f"waited {PATIENCE} s for {what}")
            time.sleep(pause)

    def start(self, playbook: str, **variables: Any) -> Run:
        """`launch` stands for the playbook of the case's way."""
        self.note(f"{playbook} begins")
        variables = {"job_name": NAME, "heal_max": 9, **(self._settings if playbook == "launch" else {}), **variables}
        name = self._setup.playbook if playbook == "launch" else playbook
        return Run(playbook, time.monotonic(), self.controller.start(name, (), variables))

    def conclude(self, run: Run) -> Claim:
        try:
            self.until(f"{run.playbook} to return", lambda: run.play.rc is not None, 0.05)
        finally:
            self.note(f"{run.playbook} gives {run.play.rc}\n{_without_chatter(run.play.output)}")
        try:
            result = run.play.result
        except FileNotFoundError:
            result = None
        claim = Claim(run.playbook, run.began, time.monotonic(), run.play.rc == 0, result)
        self.evidence.claims.append(claim)
        return claim

    def play(self, playbook: str, **variables: Any) -> Claim:
        return self.conclude(self.start(playbook, **variables))

    def end_with(self, playbook: str, **variables: Any) -> None:
        """With every node in reach, `stop` and `wait` must succeed and leave nothing."""
        claim = self.play(playbook, **variables)
        if not claim.green:
            raise StuckError(f"{playbook} failed with every node in reach")
        self.evidence.censuses.append(Census(f"after {playbook}", self.processes()))
        self.needs_launch = True

    def lives(self) -> list[Life]:
        while True:
            lines = self.rack.run(f"cat {COMMON}/*.life 2>&- || true").splitlines()
            try:
                return [Life(**json.loads(line)) for line in lines]
            except ValueError:  # read in the middle of a write
                continue

    def supervisors(self, blade: Blade, shim: int) -> dict[str, int]:
        """By their titles, since under mpirun and Docker they are no ancestors of the shim."""
        table = blade.processes()
        (guardian,) = (process.pid for process in table if process.command.startswith("muster.train guardian"))
        (keeper,) = (process.pid for process in table if process.parent == guardian)
        return {"keeper": keeper, "guardian": guardian}

    def members(self, gang: str) -> list[Life]:
        return sorted((life for life in self.lives() if life.gang == gang), key=lambda life: life.rank)

    def processes(self, blades: Sequence[Blade] = ()) -> list[str]:
        return [f"{b.name} {p.pid} {p.command[-70:]}" for b in blades or self.rack.blades for p in b.processes()]

    def await_no_process(self, when: str, blades: Sequence[Blade] = ()) -> None:
        try:
            self.until("the job's processes to end", lambda: self._is_empty(blades))
        except StuckError:
            self.evidence.censuses.append(Census(when, self.processes(blades)))
            raise

    def goes_on(self, gang: str, steps: int) -> bool:
        """Whether every rank makes so many more steps, or else one of them ends."""
        goals = [life.said + steps for life in self.members(gang)]

        def reached() -> bool:
            return all(life.said >= goal for life, goal in zip(self.members(gang), goals, strict=True))

        self.until(f"{gang} to go on or end", lambda: reached() or not self._is_alive(gang))
        return reached()

    def running(self) -> list[Life]:
        """The ranks of a whole gang at work. Like a user, it heals or launches where the job does not come back."""
        for _revival in range(_REVIVALS):
            self.until("the job to run or to end", lambda: self._whole_gang() or self._is_empty())
            gang = self._whole_gang()
            if gang and self.goes_on(gang, 3):
                self.needs_launch = False
                return self.members(gang)
            if not gang and self.case.heals_itself and not self.needs_launch:
                self.play("status")
                self.evidence.rescues.append(self.evidence.strikes[-1].what if self.evidence.strikes else "no fault")
            if not gang and (self.needs_launch or not (self.play("heal").green and self.processes())):
                self.play("launch", job_replace=True)
        raise StuckError(f"the job did not run again in {_REVIVALS} tries")

    def finish(self, gang: str, but_for: int | None = None) -> None:
        self.rack.write(f"{COMMON}/{gang}.finish", str(but_for))

    def folder(self, host: str) -> str:
        return f"{self.blades[host].home}/{STATE}/jobs/{NAME}/{host}"

    def files(self) -> dict[str, str]:
        """The logs and records on every node, by HOST/PATH."""
        script = "cd {} 2>&- || exit 0; find *.log attempt-* -maxdepth 1 -type f -exec tail -vn +1 {{}} + || true"
        texts = {host: f"\n{self.rack.run(script.format(self.folder(host)))}" for host in self.blades}
        parts = ((host, part.partition(" <==\n")) for host, text in texts.items() for part in text.split("\n==> ")[1:])
        return {f"{host}/{path}": text for host, (path, _mark, text) in parts}

    def _whole_gang(self) -> str | None:
        lives = [life for life in self.lives() if life.gang not in self.doomed]
        newest = max(lives, key=lambda life: life.born, default=None)
        if newest is None or sum(life.gang == newest.gang and life.said > 0 for life in lives) < newest.world:
            return None
        return newest.gang if self._is_alive(newest.gang) else None

    def _is_alive(self, gang: str) -> bool:
        return all(map(self.lives_on, self.members(gang)))

    def lives_on(self, life: Life) -> bool:
        return self.blades[life.host].has_process(life.pid)

    def _is_empty(self, blades: Sequence[Blade] = ()) -> bool:
        return not any(blade.processes() for blade in blades or self.rack.blades)


def _without_chatter(output: str) -> str:
    chatter = ("TASK [", "PLAY ", "ok: [", "changed: [", "[rank ", "  ansible-playbook ", "  ssh ")
    lines = output.partition("PLAY [")[2].partition("PLAY RECAP")[0].splitlines()[1:]
    return "\n".join(f"         {line}" for line in lines if line and not line.startswith(chatter))
