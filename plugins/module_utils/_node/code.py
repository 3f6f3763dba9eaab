"""The code of this operation, and a job's own copy of it, which no upgrade touches."""

from __future__ import annotations

import contextlib
import os
import shutil

from .._job.folder import make_private

NODE_CODE: dict[str, bytes | memoryview] = {}
"""The text of every file of this package, by its path, as the controller has it."""


def install_code(place: str) -> None:
    """An unchanged copy is kept, with its bytecode."""
    paths = {f"{place}/muster_node/{name}": text for name, text in NODE_CODE.items()}
    if all(_content(path) == text for path, text in paths.items()):
        return
    shutil.rmtree(place, ignore_errors=True)
    for folder in sorted(set(map(os.path.dirname, paths))):
        make_private(folder)
    for path, text in paths.items():
        with open(path, "wb") as file:
            file.write(text)


def _content(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return None
