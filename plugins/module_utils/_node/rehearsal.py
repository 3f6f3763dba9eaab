"""Running `job_setup` for a check, so that neither the source nor a job that runs is the worse for it."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from typing import Callable, Iterator

from .._job import sweep
from .._job.folder import JobFolder, make_private
from .._job.model import Refusal
from .._job.record import NodeView
from .._job.settings import Settings
from . import snapshot
from .shell import prepare_site


@contextlib.contextmanager
def rehearsal(
    settings: Settings, folder: JobFolder, look: Callable[[], NodeView], source: str, *, check_mode: bool
) -> Iterator[str]:
    """Yields the folder in which `job_setup` may run, and afterwards restores what the job of this name has installed.

    That folder is a copy of the source, since the lines may edit files. Only a snapshot that nobody uses is not copied.
    """
    with contextlib.ExitStack() as held:
        if settings.setup:
            held.callback(lambda: restore(folder, look()))
        if settings.setup and source and (source != folder.source or check_mode or look().alive):
            if not check_mode:
                make_private(folder.incoming)
            place = tempfile.mkdtemp(prefix="muster-", dir=None if check_mode else folder.incoming)
            held.callback(shutil.rmtree, place, ignore_errors=True)
            source = snapshot.duplicate(source, place)
        yield source


def restore(folder: JobFolder, view: NodeView) -> None:
    """Run the `job_setup` of a job that is alive again, since a check may have installed other code in its place.

    The lines run in a copy of the snapshot, since they might delete what the job has written there. A link to the
    snapshot then takes the copy's place, since an editable install names that place.
    """
    if not (view.record and view.alive and view.record.settings.setup):
        return
    settings = sweep.first_run(view.record.settings)
    with contextlib.suppress(Refusal, OSError):  # lines that no longer work must not keep the job from being replaced
        if not settings.source:
            prepare_site(settings, view.host, "")
            return
        make_private(folder.source_again)
        copy = snapshot.duplicate(folder.source, tempfile.mkdtemp(dir=folder.source_again))
        try:
            prepare_site(settings, view.host, copy)
        finally:
            os.rename(copy, f"{copy}.spent")
            os.symlink(folder.source, copy)
            os.unlink(f"{copy}.json")
            shutil.rmtree(f"{copy}.spent")
