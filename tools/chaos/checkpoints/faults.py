"""Bringing a job that saves to a chosen moment, and striking then."""

import hashlib
import json
import random
import time
from collections.abc import Callable

from tools.chaos.checker import Life, Strike
from tools.chaos.checkpoints.cases import TAKE_A_DISK, Moment, SavingCase
from tools.chaos.checkpoints.checker import Event, Loss, whole_steps
from tools.chaos.checkpoints.layouts import LARGE, STEPS_A_SAVE, File, Layout, Save, files_of
from tools.chaos.seeds import Fault, Kind
from tools.chaos.subject import StuckError, Subject
from tools.lab.rack import COMMON, Blade

_TICKS_TO_SETTLE = 10
"""For a copy whose last byte has arrived to be checked and made known."""
_DAM = f"""table inet dam {{ chain output {{
    type filter hook output priority 0
    oif net0 meta length > 1400 quota over {LARGE // 3} bytes counter drop
}}; }}"""
"""A node's large packets stop in the middle of a large file."""


def events_of(subject: Subject) -> list[Event]:
    return [Event(**json.loads(line)) for line in subject.rack.run(f"cat {COMMON}/events").splitlines()]


class Blow:
    def __init__(self, subject: Subject, case: SavingCase, fault: Fault, moment: Moment) -> None:
        self._subject, self._layout, self._kind, self._moment = subject, case.layout, fault.kind, moment
        self._dice = random.Random(fault.seed)
        self._ranks = subject.running()
        self._gang = self._ranks[0].gang
        self._step = next(e.step for e in events_of(subject) if (e.what, e.gang) == ("started", self._gang))
        self._dammed: Blade | None = None

    def strike(self) -> Loss:
        """Returns when the next attempt runs."""
        subject, copied = self._subject, 0
        if self._moment is not Moment.BEFORE_SAVE:
            self._save(1)
            self._await_copies()
            copied = self._step
        victim = self._await_moment()
        what, blade = f"{self._kind} on {victim.host} {self._moment}", subject.blades[victim.host]
        subject.note(f"FAULT: {what}, attempt {victim.attempt}, step {self._step}")
        subject.doomed.add(self._gang)
        subject.evidence.strikes.append(Strike(what, victim.attempt, victim.host))
        loss = Loss(what, self._gang, time.monotonic(), copied, self._kind in TAKE_A_DISK)
        self._hit(blade, victim)
        if self._dammed and self._dammed.is_running:
            self._dammed.run("nft delete table inet dam")
        subject.running()
        return loss

    def _hit(self, blade: Blade, victim: Life) -> None:
        """A node that is lost stays away, with its disk."""
        if self._kind is Kind.KILL_RANK:
            blade.run(f"kill -s KILL {victim.pid}")
        elif self._kind is Kind.KILL_KEEPER:
            blade.run(f"kill -s KILL {self._subject.supervisors(blade, victim.pid)['keeper']}")
        else:
            {Kind.STOP_NODE: blade.stop, Kind.CUT_POWER: blade.cut_power, Kind.SPLIT: blade.cut_off}[self._kind]()

    def _await_moment(self) -> Life:
        """Returns the victim. Rank 0 writes the most, so it is chosen most."""
        dice, ranks = self._dice, self._ranks
        anybody = dice.choice([ranks[0], dice.choice(ranks)])
        if self._moment is Moment.IN_SAVE:
            file = dice.choice(self._files())
            self._subject.rack.write(f"{COMMON}/{self._gang}.halt", file.name)
            self._order(1)
            self._until("a rank to halt in its save", lambda events: any(e.what == "halted" for e in events))
            time.sleep(dice.choice([0, 3]))  # with and without time to mistake the partial save for a whole one
            return ranks[file.rank]
        if self._moment is Moment.IN_COPY:
            sender = anybody if self._layout is Layout.DCP else ranks[0]
            dammed = self._dammed = self._subject.blades[sender.host]
            dammed.run(f"nft -f - <<<'{_DAM}'")
            self._save(1)
            self._until("a copy to begin", lambda _: "counter packets 0 " not in dammed.run("nft list table inet dam"))
            return dice.choice([sender, dice.choice(ranks)])
        if self._moment is Moment.AFTER_BURST:
            self._save(3)
        return anybody

    def _files(self) -> list[File]:
        return files_of(self._layout, Save(self._gang, self._step, len(self._ranks)))

    def _order(self, saves: int) -> None:
        self._step += saves * STEPS_A_SAVE
        self._subject.rack.write(f"{COMMON}/{self._gang}.goal", str(self._step))

    def _save(self, saves: int) -> None:
        self._order(saves)
        self._until(f"the save of step {self._step}", lambda events: self._step in whole_steps(events, self._gang))

    def _await_copies(self) -> None:
        """It finds the files by their hashes, wherever the product keeps them."""
        contents = [file.content for file in self._files()]
        hashes = {hashlib.sha256(content).hexdigest() for content in contents}
        sizes = " -o ".join(f"-size {size}c" for size in set(map(len, contents)))
        homes = {self._subject.blades[life.host].home for life in self._ranks}
        search = f"find {{}} -type f \\( {sizes} \\) -exec sha256sum {{{{}}}} + 2>&- || true"

        def are_on_two_disks(_events: object) -> bool:
            disks = [self._subject.rack.run(search.format(home)) for home in homes]
            return all(sum(each in disk for disk in disks) > 1 for each in hashes)

        self._until(f"copies of step {self._step}", are_on_two_disks)
        if not self._subject.goes_on(self._gang, _TICKS_TO_SETTLE):
            raise StuckError(f"{self._gang} ended before its fault")

    def _until(self, what: str, condition: Callable[[list[Event]], bool]) -> None:
        def holds() -> bool:
            if not self._subject.lives_on(self._ranks[0]):
                raise StuckError(f"{self._gang} ended while we waited for {what}")
            return condition([event for event in events_of(self._subject) if event.gang == self._gang])

        self._subject.until(what, holds, 0.3)
