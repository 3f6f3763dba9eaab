"""Starting a keeper and its guardian."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import traceback
from typing import NoReturn

from .._job.masking import mask
from .._job.model import Refusal
from .._keeper.boot import READY, Boot
from .._node.code import install_code
from .._node.logout import outlast_session


def spawn_keeper(boot: Boot) -> None:
    """Returns once the keeper has written its first record. It is a fork, since most of its imports are done here."""
    install_code(boot.folder.code)
    outlast_session()
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        _become_guardian(boot, writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    if not output.endswith(READY):
        said = mask(output.decode(errors="replace"), boot.secrets.values()).strip() or "it said nothing"
        raise Refusal(f"the keeper did not start: {said.splitlines()[-1]}", "Check that node's disks.", detail=said)


def _become_guardian(boot: Boot, output: int) -> NoReturn:
    try:
        gc.freeze()  # or a file that is closed here could be collected later, and close whatever has its number then
        signal.set_wakeup_fd(-1)
        os.dup2(output, 1)
        os.dup2(output, 2)
        # The node's lock is among them, and whatever the login left open.
        for fd in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2, boot.listener}:
            with contextlib.suppress(OSError):
                os.close(fd)
        os.setsid()
        os.chdir("/")
        from .._keeper.guardian import guard  # noqa: PLC0415 - the controller imports this file too

        guard(boot)
    except Exception:  # noqa: BLE001 - the fork must not return into the operation
        traceback.print_exc()
    finally:
        os._exit(0)
