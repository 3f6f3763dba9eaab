"""The imports of the warm process, and what they have come to depend on."""

from __future__ import annotations

import os
import sys

from . import hazards
from .channel import Channel
from .native_reads import NativeReads
from .own_code import OwnCode, is_own
from .prologue import Prologue
from .reads import EnvironmentReads, counts_only_at_start
from .seeds import Seeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Mapping, NoReturn


class Imports:
    def __init__(self, request: Any, channel: Channel) -> None:
        self._request, self._channel = request, channel
        self._reads = EnvironmentReads(request["varying"], self._read_a_ranks_own)
        self._native_reads = NativeReads()
        self._own_code = OwnCode(self._give_up, self._between_modules)
        self._files: dict[str, tuple[int, ...]] = {}
        self._own_folders: list[str] = []
        self._has_served = False
        self.seeds = Seeds()
        self.workdir = ""
        self.has_moved_program_folder = False

    def run(self, customize: Callable[[], None]) -> None:
        """If a rank could not be forked afterwards, it tells the keeper why, and exits."""
        inherited, varying = hazards.descriptors(), [*self._request["varying"], "MUSTER_ATTEMPT"]
        self._begin("sitecustomize")
        with self._native_reads.watching(
            varying
        ), self._reads.watching(), self.seeds.watching(), self._own_code.watching():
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
        self._own_folders = [entry for entry in sys.path if is_own(f"{os.path.abspath(entry)}/")]
        # Python is about to add the folder itself.
        if sys.path[: len(folder)] == folder:
            del sys.path[: len(folder)]
        else:
            self.has_moved_program_folder = True
        self.workdir = os.getcwd()
        self._files = {path: _signature(path) for path in _imported_files()}

    def outdated_by(self, order: Any) -> str:
        """Why a rank with this order would import something else, if it would. It is asked once for each attempt."""
        is_restart, self._has_served = self._has_served, True
        changed = next((path for path, then in self._files.items() if _signature(path) != then), "")
        if changed:
            return f"{changed} has changed"
        if is_restart and self._own_code.uses_outside:
            return f"{self._own_code.uses_outside} uses files or the network, which may have changed"
        if any(map(is_own, self._files)) and order["argv"] != self._request["order"]["argv"]:
            return "the program's arguments have changed, and its own modules may have read them"
        prologue = Prologue(self._request["modules"], self._own_folders, self._files, self._has_taken_in)
        return self.conflict_with(order["environ"]) or prologue.first_conflict(sys.argv[0], self._program)

    def conflict_with(self, environ: Mapping[str, str]) -> str:
        first = self._request["order"]["environ"]
        for name in sorted({*first, *environ}):
            if first.get(name) != environ.get(name):
                if reader := self._reads.reader_of(name):
                    return f"import {reader} read {name}, which has changed"
                if counts_only_at_start(name):
                    return f"{name} has changed, and it counts only as a program starts"
        return ""

    @property
    def _program(self) -> str:
        """The script, the module of `-m` or the code of `-c`. The last two may be joined to their option."""
        word: str = self._request["order"]["argv"][self._request["binder_words"] + self._request["head_words"] - 1]
        return word.partition(sys.argv[0][1])[2] if sys.argv[0] in ("-c", "-m") and word.startswith("-") else word

    def _has_taken_in(self, name: str) -> bool:
        return bool(self._reads.reader_of(name)) or counts_only_at_start(name)

    def _begin(self, name: str) -> None:
        self._reads.current = name
        self._channel.send(importing=name)

    def _import(self, name: str) -> None:
        self._begin(name)
        try:
            __import__(name)
        except BaseException as error:  # noqa: BLE001 - a cold rank meets it too, and reports it in full
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                self._leave(missing=name)
            first_line = f"{type(error).__name__}: {error}".splitlines()[0]
            self._leave(unsafe=f"import {name} raised {first_line}")

    def _require_forkable(self, inherited: Mapping[int, str]) -> None:
        hazard = hazards.find(inherited)
        if hazard:
            self._give_up(hazard)

    def _between_modules(self, has_run_own_code: bool, will_run_own_code: bool) -> None:
        for name in self._native_reads.since_last_call():
            self._reads.note(name, "native code")
        if has_run_own_code and self.seeds.has_drawn_by_chance():
            self._give_up("drew random numbers")
        if will_run_own_code:
            self.seeds.mark()

    def _read_a_ranks_own(self, variable: str, file: str) -> NoReturn:
        self._give_up(f"read {variable}, which differs between the ranks (in {file})")

    def _give_up(self, deed: str) -> NoReturn:
        """At once, since the module would go on to act as the first rank."""
        self._leave(unsafe=f"import {self._reads.current} {deed}")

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


def _imported_files() -> list[str]:
    files = []
    for module in list(sys.modules.values()):
        # Not by getattr, at which a lazy module would load.
        file = object.__getattribute__(module, "__dict__").get("__file__") if type(sys) in type(module).__mro__ else ""
        if isinstance(file, str) and file.startswith("/"):
            files.append(file)
    return files


def _signature(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
