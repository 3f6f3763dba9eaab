"""Each kind of fault, done to a job that runs."""

import random
import time
from collections.abc import Callable
from functools import partial

from tools.chaos.checker import Census, Strike
from tools.chaos.seeds import Fault, Kind, Way
from tools.chaos.subject import StuckError, Subject
from tools.lab.job import STATE
from tools.lab.rack import COMMON, HOME, Blade

_BLIP_SECONDS = 2
_HANG_SECONDS = 10
"""Longer than the lease."""
_JOBS = f"{HOME}/{STATE}/jobs"
_REBOOT_SECONDS = 21
"""Slurm does not miss a batch script that is younger than BatchStartTimeout and MessageTimeout, 10 s each."""
_STEPS_TO_SURVIVE = 15
_SECONDS = {"launch": 3, "heal": 5, "stop": 1}
"""About as long as each playbook works."""
"""How many tasks of a playbook run before its verdict."""


class Blow:
    """One fault, with its victim chosen among the ranks that run now."""

    def __init__(self, subject: Subject, fault: Fault) -> None:
        self._subject, self._kind, self._dice = subject, fault.kind, random.Random(fault.seed)
        self._gang = subject.running()
        self._rank = self._dice.choice(self._gang)
        self._blade = subject.blades[self._rank.host]
        self._peers = [subject.blades[life.host] for life in self._gang if life.host != self._rank.host]
        try:
            self._pids = self._find_roles()
        except (KeyError, ValueError):
            raise StuckError(f"attempt {self._rank.attempt} ended before its fault") from None
        self._what = f"{fault.kind} on {self._rank.host}"

    def _find_roles(self) -> dict[str, int]:
        parents = {process.pid: process.parent for process in self._blade.processes()}
        shim = parents[self._rank.pid]
        return {
            "rank": self._rank.pid,
            "shim": shim,
            "agent": parents[shim],
            **self._subject.supervisors(self._blade, shim),
        }

    def strike(self) -> None:
        blade = self._blade
        actions: dict[Kind, Callable[[], None]] = {
            Kind.KILL_RANK: partial(self._hurt, self._dice.choice(["KILL", "SEGV", "BUS"]), "rank"),
            Kind.FREEZE_RANK: partial(self._hurt, "STOP", "rank"),
            Kind.KILL_SHIM: partial(self._hurt, "KILL", "shim"),
            Kind.FREEZE_SHIM: self._freeze_shim,
            Kind.KILL_AGENT: partial(self._hurt, "KILL", "agent"),
            Kind.FREEZE_AGENT: partial(self._survive, partial(self._signal, "STOP", "agent")),
            Kind.KILL_KEEPER: partial(self._lose, partial(self._signal, "KILL", "keeper")),
            Kind.FREEZE_KEEPER: partial(self._lose, partial(self._signal, "STOP", "keeper")),
            Kind.KILL_GUARDIAN: partial(self._lose, partial(self._signal, "KILL", "guardian")),
            Kind.FREEZE_GUARDIAN: partial(self._survive, partial(self._signal, "STOP", "guardian")),
            Kind.KILL_BOTH: partial(self._die, partial(self._signal, "KILL", "guardian", "keeper")),
            Kind.FREEZE_ALL: partial(self._lose, partial(self._signal, "STOP", "shim", "guardian", "keeper")),
            Kind.TERM_FROM_OUTSIDE: self._term_from_outside,
            Kind.LONG_LINE: partial(self._survive, self._print_long_line),
            Kind.STOP_NODE: partial(self._die, blade.stop),
            Kind.CUT_POWER: partial(self._die, blade.cut_power),
            Kind.SPLIT: self._split,
            Kind.BLIP: partial(self._survive, partial(blade.cut_off, self._peers, _BLIP_SECONDS)),
            Kind.FILL_DISK: self._fill_disk,
            Kind.TRUNCATE_RECORD: self._truncate_record,
            Kind.DELETE_RECORDS: self._delete_records,
            Kind.READ_ONLY: self._stop_read_only,
            Kind.CLEAN_WITHOUT_NODE: self._clean_without_node,
            Kind.MOVE: self._move,
            Kind.KILL_CONTROLLER: self._kill_controller,
            Kind.RACE: self._race,
            Kind.LOSSY_LINK: partial(blade.degrade, _HANG_SECONDS),
            Kind.HUNG_FILESYSTEM: partial(self._survive, partial(blade.hang_filesystem, _JOBS, _HANG_SECONDS)),
            Kind.GPU_FAULT: self._fail_gpu,
            Kind.SECOND_FAULT: self._strike_twice,
        }
        if self._subject.case.way is Way.SLURM:  # no guardian completes the logs there, or wakes the task
            actions[Kind.KILL_KEEPER] = partial(self._die, partial(self._signal, "KILL", "keeper"))
            actions[Kind.FREEZE_KEEPER] = self._freeze_task
        self._subject.note(f"FAULT: {self._what}, attempt {self._rank.attempt}")
        time.sleep(self._dice.random())
        actions[self._kind]()

    def _signal(self, name: str, *roles: str) -> None:
        self._blade.run(f"kill -s {name} {' '.join(str(self._pids[role]) for role in roles)}")

    def _doom(self, *, may_be_late: bool = True) -> None:
        """One time in four, the fault comes when all other ranks have finished: success is then very near."""
        subject, rank = self._subject, self._rank
        if self._dice.random() < 0.25 and may_be_late:
            subject.note("the other ranks finish first")
            subject.finish(rank.gang, but_for=rank.rank)
            subject.until(
                "the other ranks to finish",
                lambda: all(life.finished or life.rank == rank.rank for life in subject.members(rank.gang)),
            )
        subject.doomed.add(rank.gang)
        subject.evidence.strikes.append(Strike(self._what, rank.attempt, rank.host))

    def _hurt(self, signal: str, role: str) -> None:
        self._doom()
        self._signal(signal, role)

    def _survive(self, fault: Callable[[], object]) -> None:
        fault()
        survived = self._subject.goes_on(self._rank.gang, _STEPS_TO_SURVIVE)
        self._subject.evidence.strikes.append(Strike(self._what, self._rank.attempt, None, survived))

    def _freeze_shim(self) -> None:
        """Nothing shows until the rank under it ends."""
        self._signal("STOP", "shim")
        self._doom(may_be_late=False)
        self._subject.finish(self._rank.gang)

    def _freeze_task(self) -> None:
        """It wakes when the other nodes have given it up."""
        shims = self._other_shims()
        self._doom(may_be_late=False)
        self._signal("STOP", "keeper")
        self._await_end_of(shims)
        self._signal("CONT", "keeper")

    def _other_shims(self) -> list[tuple[Blade, int]]:
        """They stay until their attempt is given up, even where their ranks have finished."""
        ranks = {(life.host, life.pid) for life in self._gang}
        return [(b, each.parent) for b in self._peers for each in b.processes() if (b.name, each.pid) in ranks]

    def _await_end_of(self, shims: list[tuple[Blade, int]]) -> None:
        self._subject.until("the other nodes to give up", lambda: not any(b.has_process(pid) for b, pid in shims))

    def _lose_under_slurm(self, fault: Callable[[], None]) -> None:
        """Slurm requeues the job, which then waits for the node."""
        shims = self._other_shims()
        self._doom()
        fault()
        self._await_end_of(shims)
        if self._kind in (Kind.STOP_NODE, Kind.CUT_POWER):
            time.sleep(_REBOOT_SECONDS)
        self._blade.restore()

    def _term_from_outside(self) -> None:
        """As a site's watchdog does. By seed the rank exits with 0, which must not pass for success."""
        self._doom()
        self._signal("TERM", "shim")
        if self._subject.case.on_term == "ignore":
            self._signal("KILL", "rank")

    def _print_long_line(self) -> None:
        self._blade.run(f"install -o trainer /dev/null {COMMON}/{self._rank.gang}-{self._rank.rank}.long")

    def _lose(self, fault: Callable[[], None]) -> None:
        """Half of the time a heal comes as soon as the other nodes have given up, whatever the victim still runs."""
        subject = self._subject
        if subject.case.way is Way.SLURM:
            self._lose_under_slurm(fault)
            return
        self._doom()
        fault()
        if subject.case.heals_itself:
            subject.running()
            self._blade.restore()
            return
        subject.await_no_process(f"on the other nodes after {self._what}", self._peers)
        if self._dice.random() < 0.5:
            subject.play("heal")
            subject.until("the old attempt to leave the victim", self._has_left_victim)
        else:
            subject.await_no_process(f"after {self._what}")
        self._blade.restore()

    def _fail_gpu(self) -> None:
        self._doom(may_be_late=False)
        self._blade.run(f"install -o trainer /dev/null {COMMON}/{self._rank.gang}-{self._rank.rank}.ecc")

    def _strike_twice(self) -> None:
        """The second fault comes while the next launch holds its ranks back, or just as they start."""
        subject, survivor = self._subject, self._dice.choice(self._peers)

        def keepers() -> set[int]:
            return {process.pid for process in survivor.processes() if " keeper " in process.command}

        def strike() -> None:
            earlier = keepers()
            self._blade.cut_power()
            subject.until("the next launch", lambda: keepers() - earlier or not survivor.processes(), 0.2)
            for pid in keepers():
                survivor.run(f"kill -s KILL {pid} || true")
            subject.doomed.update(life.gang for life in subject.lives() if life.attempt <= self._rank.attempt + 1)

        self._die(strike)

    def _has_left_victim(self) -> bool:
        pids = {process.pid for process in self._blade.processes() if "muster" in process.command}
        return not pids & set(self._pids.values())

    def _die(self, fault: Callable[[], None]) -> None:
        self._subject.evidence.deaths.append((self._rank.host, self._rank.gang))
        self._lose(fault)

    def _split(self) -> None:
        others = [blade for blade in self._subject.rack.blades if blade is not self._blade]
        from_controller_too = self._dice.random() < 0.5
        self._lose(partial(self._blade.cut_off, () if from_controller_too else others))

    def _fill_disk(self) -> None:
        """Half of the time a rank there dies too, so that its attempt ends on the full disk."""
        self._survive(partial(self._blade.run, f"! cat /dev/zero >{HOME}/filling 2>&-"))
        if self._dice.random() < 0.5:
            self._what += ", then kill a rank there"
            self._hurt("KILL", "rank")
            self._subject.running()
        self._blade.run(f"rm {HOME}/filling")

    def _truncate_record(self) -> None:
        """A record of a job that runs, or of one that is lost and has yet to be healed."""
        subject = self._subject
        path = f"{subject.folder(self._rank.host)}/attempt-{self._rank.attempt}/record.json"
        truncate = partial(subject.rack.run, f"truncate --size={self._dice.choice([0, 1, 300, 1500])} {path}")
        if self._dice.random() < 0.5:
            self._survive(truncate)
            subject.play("status")
        else:
            self._lose_quietly()
            truncate()

    def _delete_records(self) -> None:
        subject = self._subject
        subject.play("status")  # for the causes of earlier attempts
        records = " ".join(f"{subject.folder(host)}/{{claim,attempt-*/record}}.json" for host in subject.blades)
        self._survive(partial(subject.rack.run, f"rm -f {records}"))
        if self._dice.random() < 0.5:
            subject.end_with("stop")
        else:
            subject.play("launch", job_replace=True)

    def _stop_read_only(self) -> None:
        subject, folder = self._subject, self._subject.folder(self._rank.host)
        subject.rack.run(f"chmod -R u-w {folder}")
        subject.end_with("stop", job_force=True)
        subject.rack.run(f"chmod -R u+w {folder}")

    def _clean_without_node(self) -> None:
        """The heal after the node's return must start nothing."""
        subject = self._subject
        subject.doomed.add(self._rank.gang)
        subject.evidence.deaths.append((self._rank.host, self._rank.gang))
        self._blade.stop()
        subject.end_with("stop", job_force=True)
        subject.evidence.logs |= subject.files()
        subject.play("clean", job_force=True)
        self._blade.restore()
        subject.play("heal")
        subject.evidence.censuses.append(Census("after a heal of a cleaned job", subject.processes()))

    def _move(self) -> None:
        """To the one host that it does not use, and back."""
        subject = self._subject
        (free,) = subject.blades.keys() - {life.host for life in self._gang}
        for hosts in ({"job_hosts": free}, {}):
            if not subject.play("launch", job_replace=True, **hosts).green:
                raise StuckError("the job could not be moved")
            subject.running()

    def _lose_quietly(self) -> None:
        """So that there is something to heal."""
        self._subject.doomed.add(self._rank.gang)
        self._signal("KILL", "keeper")
        self._subject.await_no_process("after a keeper was killed")

    def _kill_controller(self) -> None:
        subject, playbook = self._subject, self._dice.choice(["launch", "launch", "heal", "stop"])
        delay = self._dice.randint(1, _SECONDS[playbook]) - self._dice.random()
        if playbook == "heal":
            self._lose_quietly()
        run = subject.start(playbook, job_replace=True)
        subject.until("a task", lambda: "TASK [" in run.play.output or run.play.rc is not None, 0.05)
        time.sleep(delay)
        run.play.kill()
        subject.conclude(run)
        subject.until("the operations in flight to end", lambda: "sys.stdin" not in "".join(subject.processes()))
        if playbook == "stop":
            subject.end_with("stop")
        else:  # as a user would, who cannot know how far the first one came
            subject.play(playbook, job_replace=True)

    def _race(self) -> None:
        subject = self._subject
        fields = (
            ["launch", "stop", "heal"],
            ["launch", "stop", "heal"],
            ["stop", "heal"],
            ["launch", "launch", "heal"],
        )
        playbooks = self._dice.choice(fields)
        self._dice.shuffle(playbooks)
        if self._dice.random() < 0.7:
            self._lose_quietly()
        runs = []
        for playbook in playbooks:
            runs.append(subject.start(playbook, job_replace=True))
            time.sleep(3 * self._dice.random() ** 2)
        claims = []
        while runs:
            subject.until("a playbook to return", lambda: any(run.play.rc is not None for run in runs), 0.05)
            claims.append(subject.conclude(runs.pop(next(n for n, run in enumerate(runs) if run.play.rc is not None))))
        if "launch" not in playbooks and any(claim.playbook == "stop" and claim.green for claim in claims):
            subject.evidence.censuses.append(Census("after stop and heal at once", subject.processes()))
