"""How the forks of one task tell each other what has happened on their hosts: through files in the run's own folder."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._ansible import scratch


def _file_name(*words: object) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Board:
    """That of one launch. Each host posts once on each topic."""

    key: str
    hosts: tuple[str, ...]

    @classmethod
    def of_task(cls, task_id: str, hosts: Sequence[str], host: str) -> Board:
        """The same for all hosts of a task. In a loop, each item gets the next one."""
        boards = (cls(_file_name(task_id, hosts, item), tuple(hosts)) for item in itertools.count())
        return next(board for board in boards if not board.has("joined", host))

    @classmethod
    def left_open(cls, job: str, host: str) -> Board | None:
        """The launch of this job that an earlier play has begun, if it still lacks this host."""
        with contextlib.suppress(FileNotFoundError):
            key, *hosts = json.loads(scratch.path_of(_file_name(job)).read_text())
            board = cls(key, tuple(hosts))
            return board if host in hosts and not board.has("joined", host) else None
        return None

    def leave_open(self, job: str) -> None:
        scratch.path_of(_file_name(job)).write_text(json.dumps([self.key, *self.hosts]))

    def has(self, topic: str, host: str) -> bool:
        return self._path(topic, host).exists()

    @contextlib.contextmanager
    def posting(self, topic: str, host: str) -> Iterator[Callable[[str], object]]:
        """Readers wait while this lasts, however long, and no longer than this fork lives."""
        path = self._path(topic, host)
        with path.with_suffix(".new").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            path.with_suffix(".new").rename(path)
            yield file.write

    def read(self, topic: str, hosts: Sequence[str], seconds: float) -> list[str]:
        """What these hosts have posted. One that has not begun to post after so many seconds is left out."""
        posts = []
        for path in (self._path(topic, host) for host in hosts):
            deadline = time.monotonic() + seconds
            while not path.exists():
                if time.monotonic() > deadline:
                    seconds = 0
                    break
                time.sleep(0.01)
            with contextlib.suppress(FileNotFoundError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                posts.append(file.read())
        return list(filter(None, posts))

    def _path(self, topic: str, host: str) -> Path:
        return scratch.path_of(_file_name(self.key, topic, host))
