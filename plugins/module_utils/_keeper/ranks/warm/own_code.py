"""What the project's own modules do while they are imported.

They may keep any result for the program to use, so each call that would answer another rank or attempt differently
counts. Installed packages make such calls all the time, for their own needs, and are not watched in this way.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import sys

from .hazards import descriptors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Iterator

_LIBRARY = os.path.dirname(os.__file__) + "/"
_OURS = __file__.rpartition("/_keeper/")[0] + "/"
_CLOCKS = re.compile(r"(time|monotonic|perf_counter)(_ns)?|(strf|local|gm|c|asc)time|now|utcnow|today")
_FILE_CALLS = {"stat", "access", "listdir", "scandir", "readlink", "mkdir", "remove", "unlink", "rename", "replace"}
_START_CALLS = {"fork_exec", "posix_spawn", "posix_spawnp", "system", "fork"}
_FUNCTIONS = {
    **{("tempfile", name): "chose a temporary name" for name in ("mkdtemp", "mktemp", "_mkstemp_inner")},
    ("uuid", "uuid1"): "drew random numbers",
    ("torch.random", "seed"): "drew random numbers",
}


def is_own(file: str) -> bool:
    return not file.startswith(("<", _LIBRARY, _OURS)) and not re.search(r"/(site|dist)-packages/", file)


class OwnCode:
    def __init__(self, on_unique: Callable[[str], None], on_switch: Callable[[bool, bool], None]) -> None:
        """`on_unique` gets the words that complete "import NAME ...", for a result that the ranks must not share.

        `on_switch` is called before and after each module, and is told whether own code has run, and whether it will.
        """
        self._on_unique, self._on_switch = on_unique, on_switch
        self._is_running = False
        self._open_before: dict[int, str] = {}
        self.uses_outside = ""
        """The first module that used files or the network, which the next attempt may find changed."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """A profiler sees every call, and would double the time of torch's import. So it is on only in own modules."""
        importer = vars(sys.modules["_frozen_importlib"])
        find, call = importer["_find_and_load"], importer["_call_with_frames_removed"]

        def finding(*arguments: Any) -> Any:
            was_running = self._switch(to_own=False)
            try:
                return find(*arguments)
            finally:
                self._switch(to_own=was_running)

        def calling(function: Any, *arguments: Any, **keywords: Any) -> Any:
            is_own_module = function is exec and is_own(arguments[0].co_filename)
            was_running = self._switch(to_own=is_own_module) if is_own_module else False
            try:
                return call(function, *arguments, **keywords)
            finally:
                if is_own_module:
                    self._switch(to_own=was_running)

        for wrapper in (finding, calling):  # so that a warning looks past them, as it does past the importer
            wrapper.__code__ = wrapper.__code__.replace(co_filename=find.__code__.co_filename)
        importer.update(_find_and_load=finding, _call_with_frames_removed=calling)
        try:
            yield
        finally:
            importer.update(_find_and_load=find, _call_with_frames_removed=call)

    def _switch(self, *, to_own: bool) -> bool:
        was_running, self._is_running = self._is_running, to_own
        if was_running:
            sys.setprofile(None)
        self._on_switch(was_running, to_own)
        if to_own:
            sys.setprofile(self._see)
        return was_running

    def _see(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            done = _done_in(frame)
        elif event == "return" or frame.f_code.co_filename.startswith(_OURS):
            return
        else:
            name = getattr(function, "__name__", "")
            home = getattr(function, "__module__", None) or _home_of(getattr(function, "__self__", None))
            done = _done_by(home, name, frame) if event == "c_call" else ""
            if self._reaches_outside(home, name, event):
                self.uses_outside = self.uses_outside or _own_file(frame)
        if done:
            self._on_unique(f"{done} (in {_own_file(frame)})")

    def _reaches_outside(self, home: str, name: str, event: str) -> bool:
        """A log that is opened for appending tells the module nothing."""
        if name != "open" or home not in ("io", "_io", "posix"):
            return (home == "posix" and name in _FILE_CALLS) or (home in ("socket", "_socket") and name == "connect")
        if event == "c_call":
            self._open_before = descriptors()
            return False
        opened = descriptors().keys() - self._open_before.keys()
        return not opened or not all(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND for fd in opened)


def _home_of(owner: object) -> str:
    return (owner if isinstance(owner, type) else type(owner)).__module__


def _done_in(frame: FrameType) -> str:
    function = (frame.f_globals.get("__name__", ""), frame.f_code.co_name)
    if function == ("random", "seed") and frame.f_locals.get("a") is None:
        return "drew random numbers"
    return _FUNCTIONS.get(function, "")


def _done_by(home: str, name: str, caller: FrameType) -> str:
    """The pid and the time count only where own code asks, since `logging` does for each message."""
    if home in ("posix", "_posixsubprocess") and name in _START_CALLS:
        return "started a process, whose answer may differ between the ranks"
    if home == "posix" and name in ("urandom", "getrandom"):
        return "drew random numbers"
    if is_own(caller.f_code.co_filename):
        if home == "posix" and name in ("getpid", "getppid"):
            return "asked for its pid"
        if home in ("time", "datetime") and _CLOCKS.fullmatch(name):
            return "read the clock"
    return ""


def _own_file(frame: FrameType) -> str:
    while frame.f_back and not is_own(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename
