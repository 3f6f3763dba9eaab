"""Posting and reading notices, and the lock on each GPU.

Each lock and each fact of a notice is the name of a socket in Linux's abstract namespace. Such a name needs no folder,
every user can read it, only one process can take it, and the kernel frees it when its last holder ends.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import socket
import time
from dataclasses import replace
from typing import Any, Collection, Sequence
from urllib.parse import quote, unquote

from .._job import notices
from .._job.model import Refusal
from .._job.notices import Notice
from .._job.terminal import printable
from .gpus import Gpu, listed

_LONGEST_NAME = 107
_FACT = re.compile(r" @muster/([0-9a-f]{10})\.(\w+)/(name|owner|job|holds|wants)/(\S*)$", re.MULTILINE)
_JOB = re.compile(r"([0-9]{1,10})/([0-9]{1,12})/(-?[0-9]{1,16})/(\w*)")
_REMEDY = "Set job_queue=true to wait, choose other GPUs with job_gpus or job_gpus_per_node, or set job_force=true."
_IF_HARMLESS = "If that program only watches the GPU, name it in job_gpu_ignore."


def read() -> list[Notice]:
    with open("/proc/net/unix", encoding="ascii", errors="replace") as file:
        facts = _FACT.findall(file.read())
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for tag, poster, kind, text in facts:
        fields = found.setdefault((tag, poster), {})
        if kind in ("holds", "wants"):
            fields[kind] = (*fields.get(kind, ()), unquote(text))
        elif kind != "job":
            fields[kind] = " ".join(printable(unquote(text)).split())
        elif job := _JOB.fullmatch(text):
            fields.update(uid=int(job[1]), since=int(job[2]), ticket=int(job[3]), engine=job[4])
    return [Notice(tag, **fields) for (tag, _poster), fields in found.items() if "uid" in fields]


def require_free(devices: Sequence[Gpu], posted: Sequence[Notice], count: int | None = None) -> None:
    """Refuse unless all of them, or `count`, are free of other jobs, of those that wait, and of any process."""
    uuids = [gpu.uuid for gpu in devices]
    free = notices.available(None, posted, uuids)
    if sum(gpu.uuid in free and not gpu.holders for gpu in devices) >= (count or len(devices)):
        return
    ahead = notices.ahead_of(None, posted, uuids)
    reasons: dict[str, list[str]] = {}
    for gpu in devices:
        held, wanted = notices.holders(posted, [gpu.uuid]), [each for each in ahead if gpu.uuid in each.wants]
        why = f"kept for {wanted[0]}, which waits" if wanted else ""
        why = f"held by {held[0]}" if held else listed(gpu.holders) or why
        reasons.setdefault(why, []).append(gpu.label)
    busy = (f"GPU {', '.join(indexes)} ({why})" for why, indexes in reasons.items() if why)
    has_strangers = any(not each.job for gpu in devices for each in gpu.holders)
    raise Refusal(f"in use: {', '.join(busy)}", f"{_REMEDY} {_IF_HARMLESS}" if has_strangers else _REMEDY)


class Posting:
    """A job's own notice. It stands until this process, and each fork that keeps `fds`, has closed it or ended."""

    def __init__(self, launch: str, name: str, owner: str, engine: str, ticket: int = -1) -> None:
        self.notice = Notice(notices.tag_of(launch), name, owner, engine, os.getuid(), int(time.time()), ticket)
        self._prefix = f"{self.notice.tag}.{os.urandom(3).hex()}"
        self._sockets: dict[str, socket.socket] = {}
        self._post("name", name)
        self._post("owner", owner)
        self._take(f"{self._prefix}/job/{self.notice.uid}/{self.notice.since}/{ticket}/{engine}")

    @property
    def fds(self) -> tuple[int, ...]:
        return tuple(sock.fileno() for sock in self._sockets.values())

    def want(self, gpus: Collection[str]) -> None:
        for gpu in set(self.notice.wants) - set(gpus):
            self._sockets.pop(self._fact("wants", gpu)).close()
        for gpu in set(gpus) - set(self.notice.wants):
            self._post("wants", gpu)
        self.notice = replace(self.notice, wants=tuple(gpus))

    def hold(self, gpus: Collection[str]) -> bool:
        """Whether all are this launch's now. Two of its hosts that are one machine may name the same GPU."""
        for gpu in gpus:
            self._post("holds", gpu)
        missed = {gpu for gpu in gpus if not self._take(f"gpu/{quote(gpu, safe='')}")}
        ours = [each for each in read() if each.tag == self.notice.tag] if missed else []
        return all(sum(gpu in each.holds for each in ours) > 1 for gpu in missed)

    def let_go(self, but_for: Collection[str]) -> None:
        """Of the GPUs that it holds."""
        kept = {name for gpu in but_for for name in (f"gpu/{quote(gpu, safe='')}", self._fact("holds", gpu))}
        for name in [
            name for name in self._sockets.keys() - kept if name.startswith(("gpu/", self._fact("holds", "")))
        ]:
            self._sockets.pop(name).close()

    def close(self) -> None:
        while self._sockets:
            self._sockets.popitem()[1].close()

    def _fact(self, kind: str, text: str) -> str:
        return f"{self._prefix}/{kind}/{quote(text, safe='', errors='replace')}"

    def _post(self, kind: str, text: str) -> None:
        self._take(self._fact(kind, text))

    def _take(self, name: str) -> bool:
        with contextlib.ExitStack() as undo:
            sock = undo.enter_context(socket.socket(socket.AF_UNIX))
            try:
                sock.bind("\0" + f"muster/{name}"[:_LONGEST_NAME])
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return name in self._sockets
            self._sockets[name] = sock
            undo.pop_all()
        return True
