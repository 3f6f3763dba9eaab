"""A guest in a job that has ended. Its secrets and what `job_setup` exported went with the keeper."""

from __future__ import annotations

import os
import socket
import subprocess
from dataclasses import replace
from typing import Any

from .._job import credentials
from .._job.folder import JobFolder
from .._job.model import Refusal
from .._job.plan import plan_node
from .._job.record import Record
from .._keeper.ranks.door import without_rank
from .._keeper.ranks.shim import GUEST
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for


def start_alone(record: Record, folder: JobFolder, sock: socket.socket) -> dict[str, Any]:
    """`job_setup` is not run again, since it may install into a venv that other jobs use by now."""
    if not os.path.isdir(folder.code):
        raise Refusal("the job has never started here", "See its status.")
    settings, runtime = replace(record.settings, setup=()), runtime_for(record.settings)
    site = prepare_site(settings, record.node.host, folder.source if settings.source else "")
    if settings.runtime:  # job_setup may have put the runtime on the PATH, as `module load apptainer` does
        used = [os.path.dirname(argv[0]) for argv in record.invocation.launchers]
        site = replace(
            site, environ={**site.environ, "PATH": ":".join(filter(None, [site.environ.get("PATH"), *used]))}
        )
    plan = plan_node(settings, record.launch, site, record.attempt)
    site = replace(site, image=runtime.find_image(plan, folder, check_mode=False))
    plan = plan_node(settings, record.launch, site, record.attempt)
    argv = (*runtime.around(plan, folder), *runtime.shim(plan, folder)[:-1], "-c", GUEST, folder.code)
    fd = sock.fileno()
    subprocess.Popen(
        argv, stdin=fd, stdout=fd, stderr=fd, cwd="/", env=runtime.start_environ(plan), start_new_session=True
    )
    environ = {**without_rank(runtime.environ(plan), plan), "PWD": record.invocation.workdir or plan.workdir}
    return {"environ": environ, "masks": credentials.to_mask({}, site.environ)}
