"""A node's one round trip in a launch: it starts the job's agent there."""

# The controller imports this file too, and does not pay for the agent's code.
# ruff: noqa: PLC0415

from __future__ import annotations

import contextlib
import json
import os
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn, Optional

from .._agent import notes
from .._agent.model import HEARD, MEET_SECONDS, Decision, Invitation, Part, Terms
from .._job.codec import decode, encode
from .._job.model import Cause, Refusal
from .._job.record import NodeView
from .._job.source import Listing, SourceNeededError
from .._node import detached, processes, standby_file, storage
from .._node.records import latest, recorded_view
from .base import Operation
from .decision import END, Handle
from .source import Archive

if TYPE_CHECKING:
    from .._agent.pending import Pending

_LINGER_SECONDS = 30


@dataclass(frozen=True)
class Joined:
    held: Optional[Listing] = None
    """Set if the node needs the source."""
    problem: Optional[Cause] = None
    view: Optional[NodeView] = None
    invitation: Optional[Invitation] = None
    handle: Optional[Handle] = None


@dataclass(frozen=True)
class Join(Operation[Joined]):
    """Replies as soon as the node has met the master. The check goes on behind it, so all nodes check at once."""

    part: Part
    terms: Terms
    archive: Archive = field(default_factory=Archive)

    @property
    def lasts(self) -> float:
        """Only a large source takes time to unpack, and its launch has more patience."""
        return self.terms.patience if self.terms.patience > self.part.settings.start_timeout else MEET_SECONDS

    def perform(self) -> Joined:
        if not self.part.is_member:
            record, standby = latest(self.part.folder)[0], standby_file.read(self.part.folder)
            known = [each.launch for each in (None if record and record.is_whole else record, standby) if each]
            is_ours = any(launch.owner == self.terms.request.owner for launch in known)
            if not (is_ours or (self.part.after and record is None)):
                return Joined()
        reader, writer = os.pipe()
        if not os.fork():
            self._be_pending(writer)
        os.close(writer)
        with open(reader, "rb") as pipe:
            said = pipe.read()
        if not said:
            raise Refusal("the agent ended at once", "Check that node's memory and process limits.")
        joined = decode(Joined, json.loads(said))
        if joined.held is not None:
            raise SourceNeededError(joined.held)
        return joined

    def _be_pending(self, reply: int) -> NoReturn:
        part, request = self.part, self.terms.request
        try:
            from .._agent.spawn import close_files

            detached.leave_session()
            close_files({reply})
            processes.retitle(f"muster.train agent {part.settings.name}")
            with contextlib.ExitStack() as held:
                if not part.check_mode:
                    held.enter_context(notes.noted(part.folder, request.launch, request.origin, request.owner))
                # In memory, since a refusal may be about a full disk.
                output = storage.memory_file("decision")
                joined, pending = self._meet(held, output)
                with open(reply, "wb") as pipe:
                    pipe.write(json.dumps(encode(joined)).encode())
                if pending:
                    self._see_through(pending, output, held)
        except Exception:  # noqa: BLE001 - an agent that has stayed writes it to the keeper's log
            traceback.print_exc()
        finally:
            os._exit(0)

    def _meet(self, held: contextlib.ExitStack, output: int) -> tuple[Joined, Pending | None]:
        from .._agent.check import NodeCheck, cause_of
        from .._agent.master import Master
        from .._agent.pending import fault
        from .._agent.worker import Worker

        part, terms = self.part, self.terms
        try:
            source = self.archive.staged(part.folder, part.settings.source, keep=not part.check_mode, fresh=part.fresh)
            check = NodeCheck(part, source, held)
            pending = Worker(check, terms, terms.invitation) if terms.invitation else Master(check, terms)
            handle = Handle(processes.identify(os.getpid()), output)
            return Joined(view=check.probe.view, invitation=pending.meet(), handle=handle), pending
        except SourceNeededError as needed:
            return Joined(held=needed.held), None
        except (Refusal, OSError) as error:
            view = None if part.is_member else recorded_view(part.folder, part.host)
            return Joined(problem=cause_of(error, part.host), view=view), None
        except Exception:  # noqa: BLE001 - this process has no other way to say it
            return Joined(problem=fault(part.host)), None

    def _see_through(self, pending: Pending, output: int, held: contextlib.ExitStack) -> None:
        from .._agent.pending import fault

        try:
            decision = pending.run()
        except Exception:  # noqa: BLE001 - as above
            decision = Decision(problem=fault(self.part.host))
        pending.end_children()
        with open(output, "wb", closefd=False) as file:
            file.write(json.dumps(encode(decision)).encode() + END)
        leave_at = processes.uptime() + (0 if self.terms.invitation else _LINGER_SECONDS)
        if pending.resident:
            held.close()
            pending.stay()
        processes.wait_until(lambda: pending.leaving or HEARD in pending.signals, leave_at - processes.uptime())
