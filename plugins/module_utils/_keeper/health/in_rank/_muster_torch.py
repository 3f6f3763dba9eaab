"""What torch knows of a rank's collectives, read from the probe's thread.

A dump of a flight recorder's counters takes no lock. A dump of its entries does, and under NCCL it asks the driver
about each entry, which can block. So only gloo's entries are ever read.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_READ_ENTRIES_AFTER = 15
_C10D, _NATIVE = "torch.distributed.distributed_c10d", "torch._C._distributed_c10d"
_SIZE, _FORMER_SIZE = "TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"


def switch_recorder_on() -> None:
    """In the releases that have its counters, but leave it off. Each warns of the other's variable, or ignores it."""
    if _SIZE in os.environ or _FORMER_SIZE in os.environ:
        return
    for path in (f"{entry or '.'}/torch/version.py" for entry in sys.path):
        if os.path.exists(path):
            with open(path, encoding="utf-8") as file:
                version = file.read().partition("__version__ = ")[2][1:]
            release = tuple(map(int, version.split(".")[:2]))
            if (2, 5) <= release < (2, 11):
                os.environ[_SIZE if release >= (2, 8) else _FORMER_SIZE] = "2000"
            return


def _dump(backend: str, *, entries: bool = False) -> bytes:
    """Empty where this torch has no recorder for the backend that is safe to ask."""
    # pylint: disable=protected-access
    native = sys.modules[_NATIVE]
    try:
        if backend == "nccl":
            # On ROCm, this dump also locks the communicators and has RCCL log the state of each.
            return b"" if sys.modules["torch.version"].hip else bytes(native._dump_nccl_trace_json(False, False))
        # gloo's is the default, and before torch 2.15 the only one.
        return bytes(native._dump_fr_trace_json(entries, entries, *[backend] * (backend != "gloo")))
    except (AttributeError, TypeError):
        return b""


def _backends(group: Any) -> list[str]:
    """Their recorders' names, with the one last that counts the group's collectives."""
    # pylint: disable=protected-access
    backends = [group._get_backend(device) for device in group._device_types]
    # With TORCH_DISTRIBUTED_DEBUG=DETAIL, ranks wait for each other in a wrapper, which no recorder sees.
    names = {"" if hasattr(each, "wrapped_pg") else each.name() for each in backends}
    return sorted(names, key=lambda name: name != "gloo")


def _or(otherwise: Any, ask: Any, *arguments: object) -> Any:
    try:
        return ask(*arguments)
    except (AttributeError, RuntimeError):  # not every backend has a name, or counts
        return otherwise


class Collectives:
    def __init__(self) -> None:
        self.groups: dict[str, tuple[int, int, int]] = {}
        """By name: the first rank, the size, and how many collectives this rank has begun."""
        self.pending = False
        self.oldest: tuple[str, str, int] | tuple[()] | None = None
        self._live: list[tuple[str, list[str], int]] = []
        """The groups that exist, oldest first: name, backends and count."""
        self._status: dict[str, bytes] = {}
        self._counters: dict[str, list[tuple[int, int]]] = {}
        """By backend, for each group that its recorder has seen, oldest first: the last enqueued and completed."""
        self._changed_at = time.monotonic()

    @property
    def is_recorded(self) -> bool:
        """Whether `pending` speaks for every group that is in use."""
        used = [names[-1] for name, names, count in self._live if count and name in self.groups]
        return any(self._counters.values()) and all(self._counters.get(backend) for backend in used)

    @property
    def recorded(self) -> int:
        """It also changes with sends and receives, and under a backend that does not count."""
        return sum(enqueued + 1 for rows in self._counters.values() for enqueued, _completed in rows)

    def count(self) -> None:
        # pylint: disable=protected-access
        world, live = sys.modules[_C10D]._world, []
        for group, name in list(world.pg_names.items()):
            members, count = world.pg_group_ranks[group], _or(None, group._get_sequence_number_for_group)
            live.append((name, _or([], _backends, group) or [""], count or 0))
            if len(members) > 1 and count is not None:
                self.groups[name] = (next(iter(members)), len(members), count)
        self._live = live

    def read_counters(self) -> None:
        """Only of backends in use: a dump makes the recorder, before the program may have chosen its size."""
        backends = {backend for _name, names, _count in self._live for backend in names if backend}
        status = {backend: _dump(backend).partition(b'"pg_status"')[2] for backend in backends}
        if status == self._status:
            return
        self._status, self._changed_at, self.oldest = status, time.monotonic(), None
        self._counters = {backend: _rows(text) for backend, text in status.items() if text}
        self.pending = any(enqueued != completed for rows in self._counters.values() for enqueued, completed in rows)

    def finished(self) -> dict[str, int]:
        """How many collectives the GPU has finished in each group, where that can be told.

        Counters carry no group's name. They are a group's if they have its count, and equal ones come in the order of
        the groups. Sends and receives move them away from the count, and cannot be compared between ranks anyway.
        """
        finished: dict[str, int] = {}
        for backend, rows in self._counters.items():
            first = 1 if backend == "nccl" else 0
            for number in {enqueued for enqueued, _completed in rows if backend != "gloo"}:
                alike = (backend, number + 1 - first)
                groups = [name for name, names, count in self._live if (names[-1], count) == alike]
                done = [max(completed + 1 - first, 0) for enqueued, completed in rows if enqueued == number]
                finished.update(zip(groups, done) if len(groups) == len(done) else ())
        return {name: count for name, count in finished.items() if name in self.groups}

    def find_oldest(self) -> None:
        """Once for each long wait under gloo, since the entries are large."""
        waits = {backend for backend, rows in self._counters.items() if any(row[0] != row[1] for row in rows)}
        if waits == {"gloo"} and self.oldest is None and time.monotonic() - self._changed_at > _READ_ENTRIES_AFTER:
            self.oldest = ()
            entries = sys.modules["json"].loads(_dump("gloo", entries=True)).get("entries", ())
            # A send or a receive may never be retired, though it is long over.
            oldest = next((entry for entry in entries if not (entry["retired"] or entry["is_p2p"])), None)
            # Collectives can complete out of order, which the counters show as one that is pending.
            self.pending = oldest is not None
            if oldest:
                name = oldest["profiling_name"].partition(":")[2].split()[0]
                name += f" of {oldest['input_sizes']}" if name == "all_reduce" else ""
                self.oldest = (name, oldest["process_group"][0], oldest["collective_seq_id"])


def _rows(text: bytes) -> list[tuple[int, int]]:
    """With TORCH_NCCL_BLOCKING_WAIT, a group's counters stay at -1."""
    status = sys.modules["json"].loads(b'{"status"' + text)["status"] or {}
    rows = (status[number] for number in sorted(status, key=int))
    pairs = ((int(row["last_enqueued_collective"]), int(row["last_completed_collective"])) for row in rows)
    return [pair for pair in pairs if pair[0] >= 0]
