"""Starting a keeper from its own copy of the code, which no upgrade of the collection touches."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys

from .._job.codec import encode
from .._job.folder import make_private
from .._job.model import Refusal
from .._keeper.boot import READY, Boot
from .._keeper.masking import mask
from .._node.logout import outlast_session
from .base import NODE_CODE

_MAIN = "import sys; sys.path.insert(0, sys.argv[1]); from muster_node._keeper.guardian import main; main()"


def spawn_keeper(boot: Boot) -> None:
    """Returns once the keeper has written its first record."""
    install_code(boot.folder.code)
    outlast_session()
    keeper = subprocess.run(
        [sys.executable, "-IS", "-Xutf8", "-c", _MAIN, boot.folder.code],
        input=json.dumps(encode(boot)).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd="/",
        pass_fds=() if boot.listener is None else (boot.listener,),
        start_new_session=True,
        check=False,
    )
    if not keeper.stdout.endswith(READY):
        said = mask(keeper.stdout.decode(errors="replace"), boot.secrets.values()).strip() or "it said nothing"
        raise Refusal(f"the keeper did not start: {said.splitlines()[-1]}", "Check that node's disks.", detail=said)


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
