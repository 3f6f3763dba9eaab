"""Starting a keeper, with a copy of the code of its own, which no upgrade of the collection touches."""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
import traceback
from typing import NoReturn

from .._job.folder import make_private
from .._job.masking import mask
from .._job.model import Refusal
from .._keeper.boot import READY, Boot
from .._node.logout import outlast_session
from .base import NODE_CODE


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


def install_code(place: str) -> None:
    """An unchanged copy is kept, with its bytecode."""
    paths = {f"{place}/muster_node/{name}": text.encode() for name, text in NODE_CODE.items()}
    if all(_content(path) == text for path, text in paths.items()):
        return
    shutil.rmtree(place, ignore_errors=True)
    for path, text in paths.items():
        make_private(os.path.dirname(path))
        with open(path, "wb") as file:
            file.write(text)


def _content(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return None
