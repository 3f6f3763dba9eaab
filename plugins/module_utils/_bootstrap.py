"""The first thing that a node's Python reads: it imports the rest from memory and performs one operation.

So an operation leaves no file behind, and works on a full disk and in a read-only home. Python 3.5 can parse this file,
in order to say that it is too old.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

import gc
import importlib
import importlib.machinery
import json
import os
import sys
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

PACKAGE = "muster_node"
REPLY_MARK = "\nmuster-reply "
_OBJECTS_BEFORE_COLLECTING = 50000


class Importer:
    def __init__(self, code: "dict[str, str]") -> None:
        self._code = code

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> object:
        first, *rest = name.split(".")
        for path in ("/".join([*rest, "__init__.py"]), "/".join(rest) + ".py"):
            if first == PACKAGE and path in self._code:
                is_package = path.endswith("__init__.py")
                return importlib.machinery.ModuleSpec(name, self, origin=path, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, _spec: object) -> None:
        return None

    def get_source(self, name: str) -> str:
        return self._code[name.partition(".")[2].replace(".", "/") + ".py"]

    def exec_module(self, module: "ModuleType") -> None:
        path = module.__spec__.origin  # type: ignore[union-attr]
        exec(compile(self._code[str(path)], str(path), "exec"), vars(module))  # noqa: S102 - that is what importing is


def main() -> None:
    unpacker = zlib.decompressobj()
    code = json.loads(unpacker.decompress(sys.stdin.buffer.read()).decode())
    if sys.hexversion < 0x03080000:
        sys.exit(sys.executable + " is older than Python 3.8")
    sys.meta_path.insert(0, Importer(code))  # type: ignore[arg-type]
    # For speed: imports leave little garbage to look for, and nothing needs tidying at exit.
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    request = json.loads(unpacker.unused_data.decode())
    print(REPLY_MARK + importlib.import_module(PACKAGE + "._operations.base").serve(code, request), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
