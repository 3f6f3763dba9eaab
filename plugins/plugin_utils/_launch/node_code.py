"""The code that travels to a node with every operation.

It is packed on import. Ansible imports an action once and then forks for each host and task, so all forks share it.
"""

from __future__ import annotations

import json
import zlib

from .._variables.definitions import COLLECTION

_ROOT = COLLECTION / "plugins/module_utils"
_RUN_AS_MODULES = "_prepare"


def node_code() -> dict[str, str]:
    """The text of each file, by its path in the package."""
    paths = sorted(path for path in _ROOT.glob("*/**/*.py") if path.parent.name != _RUN_AS_MODULES)
    return {"__init__.py": "", **{str(path.relative_to(_ROOT)): path.read_text("utf-8") for path in paths}}


BOOTSTRAP = (_ROOT / "_bootstrap.py").read_bytes()
PACKED_CODE = zlib.compress(json.dumps(node_code()).encode(), 1)
