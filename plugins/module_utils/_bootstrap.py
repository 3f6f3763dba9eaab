"""The first thing that a node's Python reads: it gets the rest of the code into memory, and performs one operation.

The code comes from the node's cache, or else with the request. So an operation also works on a full or read-only disk.
Python 3.5 can parse this file, in order to say that it is too old.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

import gc
import importlib
import importlib.machinery
import json
import marshal
import mmap
import os
import sys
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any, Dict, Union

    Pieces = Dict[str, Union[bytes, memoryview]]

PACKAGE = "muster_node"
REPLY_MARK = "\nmuster-reply "
NEEDS_CODE = "needs_code"
KEPT_FILES = 8
_LEAST_FREE_BYTES = 64 << 20
_LEAST_SECONDS_TO_FILL = 20
"""Compiling everything takes a second, or several on a busy node. A request with a short deadline cannot spare them."""
_OBJECTS_BEFORE_COLLECTING = 50000


class Code:
    """Imports the package from memory. What it has no bytecode for, it compiles."""

    def __init__(self, sources: "Pieces", compiled: "Pieces") -> None:
        self.sources, self.compiled = sources, compiled

    def install(self) -> None:
        sys.meta_path.insert(0, self)  # type: ignore[arg-type]
        # A dataclass makes its methods from text, and compiling those takes longer than the rest of an import.
        vars(importlib.import_module("dataclasses"))["exec"] = self._exec_method

    def bytecode(self, key: str, text: "str | bytes | memoryview", file: str) -> "CodeType":
        if key not in self.compiled:
            self.compiled[key] = marshal.dumps(compile(text, file, "exec"))
        return marshal.loads(self.compiled[key])  # type: ignore[no-any-return]

    def _exec_method(self, text: str, *scopes: "Any") -> None:
        exec(self.bytecode(text, text, "<string>"), *scopes)  # noqa: S102 - as dataclasses would

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> object:
        first, *rest = name.split(".")
        for path in ("/".join([*rest, "__init__.py"]), "/".join(rest) + ".py"):
            if first == PACKAGE and path in self.sources:
                is_package = path.endswith("__init__.py")
                return importlib.machinery.ModuleSpec(name, self, origin=path, is_package=is_package)  # type: ignore[arg-type]
        return None

    def create_module(self, _spec: object) -> None:
        return None

    def get_source(self, name: str) -> str:
        return str(self.sources[name.partition(".")[2].replace(".", "/") + ".py"], "utf-8")

    def exec_module(self, module: "ModuleType") -> None:
        path = str(module.__spec__.origin)  # type: ignore[union-attr]
        exec(self.bytecode(path, self.sources[path], path), vars(module))  # noqa: S102 - that is what importing is

    def joined(self) -> bytes:
        """The length of an index, the index, and the pieces that it lists."""
        kinds = (self.sources, self.compiled)
        index = marshal.dumps([[(key, len(piece)) for key, piece in kind.items()] for kind in kinds])
        return b"".join([len(index).to_bytes(4, "big"), index, *(piece for kind in kinds for piece in kind.values())])

    @classmethod
    def split(cls, joined: memoryview) -> "Code":
        code, at = cls({}, {}), 4 + int.from_bytes(joined[:4], "big")
        for kind, sizes in zip((code.sources, code.compiled), marshal.loads(joined[4:at])):
            for key, size in sizes:
                kind[key], at = joined[at : at + size], at + size
        return code


class Cache:
    """A private folder with one file for each release of the code and build of Python. Methods raise OSError."""

    def __init__(self, place: str, release: str) -> None:
        self._place = place + str(os.geteuid())
        self._name = release + "-" + str(zlib.crc32(sys.version.encode()))

    def read(self) -> Code:
        folder = self._open_folder()
        try:
            opened = _own(os.open(self._name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder))
        finally:
            os.close(folder)
        # Mapped, so that no operation copies the whole file, and no keeper carries that copy.
        with open(opened, "rb", 0) as file:
            checksum = file.read(4)
            content = memoryview(mmap.mmap(opened, 0, prot=mmap.PROT_READ) if checksum else b"")[4:]
        if not content or checksum != self._checksum(content):
            raise OSError("damaged")
        return Code.split(content)

    def fill(self, sources: "Pieces") -> None:
        """In a fork, so that the operation's own process is the same with and without this."""
        child = os.fork()
        if not child:
            try:
                self._write(Code(sources, {}))
            finally:
                os._exit(0)
        os.waitpid(child, 0)

    def _write(self, code: Code) -> None:
        import fcntl  # noqa: PLC0415 - most operations do not get here

        os.makedirs(self._place, 0o700, exist_ok=True)
        folder = self._open_folder()
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)  # if another process is at it, this one does without
        os.fchdir(folder)
        os.umask(0o077)
        disk = os.statvfs(".")
        if disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
            return
        for old in sorted(os.listdir("."), key=os.path.getmtime, reverse=True)[KEPT_FILES - 1 :]:
            os.unlink(old)
        with open("draft", "wb") as file:
            code.install()
            for path, text in code.sources.items():
                code.bytecode(path, text, path)
                if b"\n@dataclass" in bytes(text):
                    importlib.import_module(PACKAGE + "." + path[:-3].replace("/", "."))
            content = code.joined()
            file.write(self._checksum(content) + content)
        os.replace("draft", self._name)

    def _open_folder(self) -> int:
        return _own(os.open(self._place, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY))

    def _checksum(self, content: "bytes | memoryview") -> bytes:
        """It covers the name too, so a file of another release or Python fails it."""
        return zlib.crc32(content, zlib.crc32((self._name + sys.version).encode())).to_bytes(4, "big")


def _own(fd: int) -> int:
    found = os.fstat(fd)
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:
        os.close(fd)
        raise OSError("not private")
    return fd


def _get_code(cache: Cache, packed: bytes, seconds: float) -> "Code | None":
    try:
        return cache.read()
    except OSError:
        if not packed:
            return None
    sources = {path: text.encode() for path, text in json.loads(zlib.decompress(packed).decode()).items()}
    try:
        if not 0 < seconds < _LEAST_SECONDS_TO_FILL:
            cache.fill(sources)
        return cache.read()
    except OSError:
        return Code(sources, {})


def main() -> None:
    request, packed = json.loads(sys.stdin.buffer.readline().decode()), sys.stdin.buffer.read()
    if sys.hexversion < 0x03080000:
        sys.exit(sys.executable + " is older than Python 3.8")
    # For speed: imports leave little garbage to look for, and nothing needs tidying at exit.
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    code = _get_code(Cache(request["cache"], request["release"]), packed, request.get("seconds") or 0)
    reply = json.dumps({NEEDS_CODE: True})
    if code:
        code.install()
        reply = importlib.import_module(PACKAGE + "._operations.base").serve(code.sources, request)
    print(REPLY_MARK + reply, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
