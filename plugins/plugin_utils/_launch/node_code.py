"""The code that runs on a node, and how a request travels with or without it.

It is read on import. Ansible imports an action once and then forks for each host and task, so all forks share it.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

from .._variables.definitions import COLLECTION

CACHE = "/tmp/muster-code-"
"""Not in the home, which may be shared, slow, read-only or hung."""
_ROOT = str(COLLECTION / "plugins/module_utils")
_NOT_SENT = ("_prepare", "__pycache__")
"""The first runs as ordinary modules."""


def _read(path: str) -> bytes:
    with open(f"{_ROOT}/{path}", "rb", 0) as file:
        return file.read()


def node_code() -> dict[str, bytes]:
    """The text of each file, by its path in the package."""
    paths = []
    for folder, below, names in os.walk(_ROOT):
        below[:] = [name for name in below if name not in _NOT_SENT]
        paths += [f"{folder}/{name}"[len(_ROOT) + 1 :] for name in names if folder != _ROOT and name.endswith(".py")]
    return {"__init__.py": b"", **{path: _read(path) for path in sorted(paths)}}


BOOTSTRAP, _CODE = _read("_bootstrap.py"), node_code()
_RELEASE = hashlib.sha256(b"\0".join([BOOTSTRAP, *map(str.encode, _CODE), *_CODE.values()])).hexdigest()[:32]


def standard_input(request: Mapping[str, Any], *, with_code: bool) -> bytes:
    line = json.dumps({**request, "cache": CACHE, "release": _RELEASE}).encode()
    return b"".join([BOOTSTRAP, line, b"\n", _packed() if with_code else b""])


@functools.cache
def _packed() -> bytes:
    return zlib.compress(json.dumps({path: text.decode() for path, text in _CODE.items()}).encode(), 3)
