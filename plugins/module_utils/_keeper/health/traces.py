"""From the messages of one rank's probe to what the coordinator needs to know. Pure."""

from __future__ import annotations

import re
import sys
from collections import Counter, deque
from typing import Any, Mapping, NamedTuple

from ..protocol import Sighting, Wait

PERIOD, PERIODS = 15.0, 3
SILENT_SECONDS = 5.0
_BUSY = 0.05
"""Of a core. A thread that prints, or torch's own, stay below it."""
_COMPUTING_SECONDS = 10.0
_PLACES = 4

_COLLECTIVE = re.compile(r"^([a-z]\w*) \(.*/torch/distributed/distributed_c10d\.py:", re.MULTILINE)
_INNER_COLLECTIVE = re.compile(
    r"(_verify_param_shape_across_processes|_sync_params_and_buffers) \(.*/torch/distributed/utils\.py:"
    r"|\w+ \(.*/torch/distributed/_functional_collectives\.py:"
)
"""DDP's first collectives and DTensor's go straight to native code."""
_LOADER = re.compile(r"/torch/utils/data/|/accelerate/data_loader\.py")
_IO_FRAME = re.compile(r"\w+ \(.*/(socket|ssl)\.py:")
_IO_WAIT = re.compile(
    r"(anon_)?pipe_|fifo_|wait_for_partner|sk_wait|inet_|tcp_|unix_stream|nfs|rpc_|fuse_|request_wait|lock_"
)


class _Second(NamedTuple):
    at: float
    advanced: bool
    work: list[str]


class Trace:
    def __init__(self, message: Mapping[str, Any], now: float) -> None:
        self._seconds: deque[_Second] = deque(maxlen=int(2 * PERIOD * PERIODS))
        self._advanced = self._active = self._moved = self.heard = now
        self._free = (now, message["cpu"])
        """When no native call held the main thread any more, and the processor time by then."""
        self._computed = now - _COMPUTING_SECONDS
        self.last, self.has_ended = message, False

    def add(self, message: Mapping[str, Any], now: float) -> None:
        advanced = any(message[key] != self.last[key] for key in ("groups", "recorded"))
        if now - self._advanced > PERIOD:  # a standstill says nothing of a rank's pace
            self._seconds.clear()
        if advanced:
            self._advanced = now
        if message["moved"] or message["cpu"] - self.last["cpu"] > _BUSY * max(now - self.heard, 1):
            self._active = now
        if message["moved"]:
            self._moved = now
        if not message["held"]:
            self._free = (now, message["cpu"])
        if message["computed"]:
            self._computed = now
        if message["work"] is not None:
            self._seconds.append(_Second(now, advanced, list(map(sys.intern, message["work"].split("\n")))))
        self.last, self.heard, self.has_ended = message, now, message["ended"]

    def sighting(self, now: float, state: str, waits_in: str) -> Sighting:
        """`state` and `waits_in` are the kernel's word on the process."""
        last, trouble = self.last, self._trouble(now, state, waits_in)
        keys = {name: f"{name}:{first}" for name, (first, _size, _count) in last["groups"].items()}
        is_seen = trouble not in ("ended", "frozen", "silent")
        is_computing = now - self._computed < _COMPUTING_SECONDS and not last["pending"]
        work, places = self._work(now)
        counts = {keys[name]: group[2] for name, group in last["groups"].items()}
        spins_for = self._spins_for() if is_seen else 0
        wait = self._wait(keys, spins=spins_for > 0) if is_seen else None
        return Sighting(
            rank=last["rank"],
            where=last["where"],
            # Some backends do not count. What their recorder has seen is compared with no other rank's.
            counts=counts or ({f"rank {last['rank']}": last["recorded"]} if last["recorded"] else {}),
            sizes={keys[name]: group[1] for name, group in last["groups"].items()},
            finished={keys[name]: count for name, count in last["finished"].items()},
            world=last["world"],
            quiet_for=round(now - self._advanced, 1),
            idle_for=round(now - self._active, 1),
            still_for=round(now - self._moved, 1),
            spins_for=round(spins_for, 1),
            wait=wait,
            has_recorder=last["work"] is not None and (wait is not None or not last["pending"]),
            in_backward="/torch/autograd/" in last["stack"],
            occupation=(last["occupation"] or "computing" * is_computing) if trouble not in ("ended", "frozen") else "",
            trouble=trouble,
            work=work,
            places=places,
        )

    def _trouble(self, now: float, state: str, waits_in: str) -> str:
        if self.has_ended:
            return "ended"
        if state in "Tt" or now - self.heard > SILENT_SECONDS:
            return "frozen" if state in "Tt" else "io" if state == "D" else "silent"
        if _LOADER.search(self.last["stack"]):
            return "loader"
        return "io" if state == "D" or _IO_WAIT.match(waits_in) or _IO_FRAME.match(self.last["stack"]) else ""

    def _spins_for(self) -> float:
        since, cpu = self._free
        return self.heard - since if self.last["cpu"] - cpu > _BUSY * (self.heard - since) else 0

    def _wait(self, keys: Mapping[str, str], *, spins: bool) -> Wait | None:
        """The counters alone prove no wait: the parts of a coalesced call stay pending for ever."""
        if self.last["oldest"]:
            operation, name, number = self.last["oldest"]
            return Wait(operation, keys.get(name, name), number)
        called = _COLLECTIVE.findall(self.last["stack"])
        if called:
            return Wait(called[-1])
        is_waiting = (spins and self.last["pending"]) or _INNER_COLLECTIVE.match(self.last["stack"])
        return Wait("a collective") if is_waiting else None

    def _work(self, now: float) -> tuple[tuple[float | None, ...], dict[str, float]]:
        shares: list[float | None] = []
        places: Counter[str] = Counter()
        for back in reversed(range(PERIODS)):
            seconds = [each for each in self._seconds if back * PERIOD <= now - each.at < (back + 1) * PERIOD]
            samples = [place for each in seconds for place in each.work]
            places.update(samples)
            is_telling = len(seconds) > PERIOD / 2 and any(each.advanced for each in seconds)
            shares.append(round(1 - samples.count("") / len(samples), 3) if is_telling else None)
        total = sum(places.values())
        del places[""]
        return tuple(shares), {place: round(count / total, 3) for place, count in places.most_common(_PLACES)}
