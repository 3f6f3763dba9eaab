"""The imports of the warm process, and what they have come to depend on."""

from __future__ import annotations

import os
import re
import sys

from . import hazards
from .channel import Channel
from .reads import EnvironmentReads
from .seeds import Seeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Mapping, NoReturn

# Python, the C library and the thread pools read these as they load, where no read can be seen.
_READ_NATIVELY = re.compile(
    r"(PYTHON|LD_|GLIBC_|MALLOC_|LC_|OMP_|GOMP_|KMP_|MKL_|OPENBLAS_|PYTORCH_|TORCH_CPP_)\w*|LANG|TZ"
)


class Imports:
    def __init__(self, request: Any, channel: Channel) -> None:
        self._request, self._channel = request, channel
        self._reads = EnvironmentReads(request["varying"], self._read_a_ranks_own)
        self._own_files: dict[str, tuple[int, ...]] = {}
        self._current = "sitecustomize"
        self.seeds = Seeds()
        self.workdir = ""
        self.has_moved_program_folder = False

    def run(self, customize: Callable[[], None]) -> None:
        """If a rank could not be forked afterwards, it tells the keeper why, and exits."""
        inherited = hazards.descriptors()
        self._channel.send(importing=self._current)
        with self._reads.watching(lambda: self._current), self.seeds.watching():
            customize()
            self._require_forkable(inherited)
            folder, main = _program_folder(), vars(sys.modules["__main__"])
            sys.path[:0] = folder
            if sys.argv[0] != "-c":  # without a file, libraries take the session to be interactive
                main["__file__"] = os.path.abspath(sys.argv[0])
            for name in self._request["modules"]:
                self._import(name)
                self._require_forkable(inherited)
        main.pop("__file__", None)
        # Python is about to add the folder itself.
        if sys.path[: len(folder)] == folder:
            del sys.path[: len(folder)]
        else:
            self.has_moved_program_folder = True
        self.workdir = os.getcwd()
        self._own_files = {path: _signature(path) for path in _files_outside_packages()}

    def outdated_by(self, order: Any) -> str:
        """Why a rank with this order would import something else, if it would."""
        changed = next((path for path, then in self._own_files.items() if _signature(path) != then), "")
        if changed:
            return f"{changed} has changed"
        if self._own_files and order["argv"] != self._request["order"]["argv"]:
            return "the program's arguments have changed, and its own modules may have read them"
        return self.conflict_with(order["environ"])

    def conflict_with(self, environ: Mapping[str, str]) -> str:
        first = self._request["order"]["environ"]
        for name in sorted({*first, *environ}):
            if first.get(name) != environ.get(name):
                if name in self._reads.readers:
                    return f"import {self._reads.readers[name]} read {name}, which has changed"
                if _READ_NATIVELY.fullmatch(name):
                    return f"{name} has changed, and it counts only as a program starts"
        return ""

    def _import(self, name: str) -> None:
        self._current = name
        self._channel.send(importing=name)
        try:
            __import__(name)
        except BaseException as error:  # noqa: BLE001 - a cold rank meets it too, and reports it in full
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                self._leave(missing=name)
            first_line = f"{type(error).__name__}: {error}".splitlines()[0]
            self._leave(unsafe=f"import {name} raised {first_line}")

    def _require_forkable(self, inherited: Mapping[int, str]) -> None:
        hazard = hazards.find(inherited) or ("kept a copy of the environment" if self._reads.has_been_copied() else "")
        if hazard:
            self._leave(unsafe=f"import {self._current} {hazard}")

    def _read_a_ranks_own(self, variable: str, file: str) -> NoReturn:
        """At once, since the module would go on to act as the first rank."""
        self._leave(unsafe=f"import {self._current} read {variable}, which differs between the ranks (in {file})")

    def _leave(self, **message: str) -> NoReturn:
        self._channel.send(**message)
        os._exit(0)


def _program_folder() -> list[str]:
    """What Python puts first on the search path."""
    program = sys.argv[0]
    if program not in ("-c", "-m") and (os.path.isdir(program) or program.endswith((".zip", ".pyz"))):
        return [os.path.abspath(program) if sys.version_info >= (3, 9) else program]
    if getattr(sys.flags, "safe_path", False):
        return []
    return [{"-c": "", "-m": os.getcwd()}.get(program, os.path.dirname(os.path.realpath(program)))]


def _files_outside_packages() -> list[str]:
    """The modules that people edit while a job runs."""
    library, files = os.path.dirname(os.__file__), []
    for module in list(sys.modules.values()):
        # Not by getattr, at which a lazy module would load.
        file = object.__getattribute__(module, "__dict__").get("__file__") if type(sys) in type(module).__mro__ else ""
        if isinstance(file, str) and file.startswith("/") and not file.startswith(library):
            files.append(file)
    return [file for file in files if not re.search(r"/(site|dist)-packages/", file)]


def _signature(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
