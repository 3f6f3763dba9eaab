"""Keeping the record of a launch. The work is done in a fork, while the job starts."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import time
from dataclasses import replace
from typing import Mapping

from .._job.folder import JobFolder, make_private
from .._job.model import Launch
from .._job.plan import NodePlan
from .._job.settings import Settings
from .._node import launches, processes, snapshot, software
from .spawn import in_background

_NODES_WITH_FILES = 2
"""The first hosts of a launch keep its files, so that the loss of one does not lose them."""
_SECONDS = 1800


def keep(
    settings: Settings,
    launch: Launch,
    host: str,
    plan: NodePlan | None,
    secrets: Mapping[str, str],
    *,
    queue: bool = False,
    source: str = "",
) -> None:
    """For a launch whose snapshot is in place. The plan tells which Python the job has. It fails no launch."""
    folder = JobFolder.locate(settings.name, host, settings.state_dir)
    hosts, source = launch.pool or launch.hosts, source or folder.source
    record = launches.LaunchRecord(
        launch.number,
        launch.origin,
        time.time(),
        settings,
        hosts,
        launch.heals,
        launch.revision,
        queue,
        (*launch.after,),
    )

    def is_known() -> bool:
        known = launches.read(folder, launch.number)
        return known is not None and known.origin == launch.origin

    def work() -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_SECONDS)
        processes.retitle(f"muster.train record {settings.name}")
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_known() or not os.fstat(lock.fileno()).st_nlink:  # or the job was cleaned meanwhile
            return
        launches.write(folder, replace(record, packages=software.packages(plan) if plan else {}), secrets.values())
        try:
            # A heal brings a snapshot as the job has left it.
            if settings.source and host in launch.hosts[:_NODES_WITH_FILES] and not launch.heals:
                launches.store(folder, settings.source, snapshot.shipped_in(source), source, sent)
        finally:
            launches.prune(folder)

    with contextlib.suppress(OSError), contextlib.ExitStack() as held:
        sent = None
        if os.path.exists(folder.source_sent):
            sent = held.enter_context(open(folder.source_sent, "rb"))
            os.unlink(folder.source_sent)
        if settings.sweep or not launch.number or is_known():
            return
        make_private(folder.launches)
        lock = held.enter_context(launches.open_lock(folder))
        with contextlib.suppress(BlockingIOError):  # the fork of the launch before is still at work
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        in_background(work, {lock.fileno(), sent.fileno() if sent else None})
