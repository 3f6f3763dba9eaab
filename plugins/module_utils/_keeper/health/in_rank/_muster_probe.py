"""A thread in a rank's Python that tells the keeper, once a second, where the main thread is and what it waits for.

It imports nothing but modules that are built into Python, since an import could hide a file of the program's, and it
uses torch only once the program has. Each use of torch is private API, and may be missing.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import atexit
import faulthandler
import gc
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

if TYPE_CHECKING or __package__:  # a warm process has it from the keeper's package
    from . import _muster_changes, _muster_pause, _muster_torch
else:
    import _muster_changes
    import _muster_pause
    import _muster_torch

_SAMPLES = 10
_GOLDEN = 0.618034
"""Spaces the samples so that they fall in step with no training loop."""
_DEEPEST = 60
_LAUNCHERS = (
    "torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "accelerate-launch",
    "accelerate.commands.launch", "deepspeed", "deepspeed.launcher.runner", "deepspeed.launcher.launch", "bind_launch",
    "poetry", "pipenv", "pdm", "hatch", "conda",
)  # fmt: skip
_LIBRARIES = ("/site-packages/", "/dist-packages/", "<", os.path.dirname(os.__file__) + "/")
_BY_FILE = {
    "importing": ("<frozen importlib",),
    "compiling": ("/_dynamo/convert_frame", "/_inductor/compile_fx", "/triton/compiler/", "/cpp_extension"),
    "checkpointing": ("/torch/serialization.py", "/distributed/checkpoint/", "/safetensors/"),
    "pipeline": ("/distributed/pipelining/", "/pipeline_parallel/", "/runtime/pipe/"),
    "model": ("/torch/nn/modules/module.py", "/torch/autograd/"),
}
_BY_WORD = {
    "checkpointing": {"save", "checkpoint", "checkpoints", "ckpt"},
    "evaluating": {"eval", "evaluate", "evaluation", "val", "valid", "validate", "validation", "predict"},
}


def start(here: str) -> None:
    """A launcher passes PYTHONPATH on to its ranks. A rank does not, so what it starts gets no probe."""
    with open("/proc/self/cmdline", "rb") as file:
        words = os.fsdecode(file.read()).split("\0")[1:]
    program = next((word for word in words if not word.startswith("-")), "")
    if os.path.basename(program) not in _LAUNCHERS:
        restore_python_path(here)
        prepare_for_trouble()
        Probe(here).start()


def prepare_for_trouble() -> None:
    """For breakpoints and crashes. It comes before the program's imports, whose own hooks and handlers go on top."""
    _muster_changes.install(_muster_pause)
    if not faulthandler.is_enabled():
        # One thread's stack, since those of all would push a watchdog's last words out of view.
        faulthandler.enable(2, all_threads=False)


def restore_python_path(here: str) -> None:
    """Our entry ends in `/.` where the variable was unset. There a script's `$PYTHONPATH:x` would have given `:x`."""
    given = os.environ.pop("PYTHONPATH")
    entries = ["" if entry == f"{here}/." else entry for entry in given.split(":") if entry != here]
    if any(entries):
        os.environ["PYTHONPATH"] = ":".join(entries)
        if f"{here}/." in given and os.getcwd() not in sys.path:
            sys.path.insert(sys.path.index(here), os.getcwd())


def _describe(function: str, file: str) -> tuple[bool, str]:
    """Whether the code is the user's own, and what it is for."""
    words = set(function.lower().split("_"))
    by_word = (name for name, signs in _BY_WORD.items() if words & signs and not words & {"train", "training"})
    by_file = (name for name, signs in _BY_FILE.items() if any(sign in file for sign in signs))
    return not any(sign in file for sign in _LIBRARIES), next(by_file, "") or next(by_word, "")


class Probe:
    def __init__(self, here: str) -> None:
        self._folder = here.rpartition("/code/muster_node/")[0]
        self._pid, self._main = os.getpid(), _thread.get_ident()
        self._rank = int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
        self._world = int(os.environ.get("WORLD_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 0)
        self._stay, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._described: dict[tuple[str, str], tuple[bool, str]] = {}
        self._stack: list[tuple[str, str, int]] = []
        self._where = self._occupation = ""
        self._moved = self._computed = False
        self._work: list[str] = []
        self._collectives = _muster_torch.Collectives()
        self._unanswered = [False, True]
        """The first item says whether the main thread has yet to reverse this list."""
        self._is_held = False

    def start(self) -> None:
        self._quietly(_muster_torch.switch_recorder_on)
        self._stay.acquire()
        self._running.acquire()
        # The thread takes this mask along, so it never receives a signal that is meant for the program.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        try:
            _thread.start_new_thread(self._run, ())
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        atexit.register(self._end)

    def _end(self) -> None:
        """Python ends a thread that outlives it by force, which can abort the process inside torch."""
        if os.getpid() == self._pid:
            self._stay.release()
            self._running.acquire(timeout=1)

    def _run(self) -> None:
        phase, is_over = 0.0, False
        while not is_over:
            samples = _SAMPLES if self._collectives.is_recorded else 1
            for _sample in range(samples):
                phase = (phase + _GOLDEN) % 1
                is_over = self._stay.acquire(timeout=(0.5 + phase) / samples)
                if is_over:
                    break
                self._quietly(self._sample)
            self._quietly(self._collectives.count)
            self._quietly(self._collectives.find_oldest)
            self._quietly(self._check_main_thread)
            self._quietly(self._tell, is_over)
        self._running.release()

    @staticmethod
    def _quietly(step: Any, *arguments: object) -> None:
        try:  # noqa: SIM105 - see the imports
            step(*arguments)
        except Exception:  # noqa: BLE001 - the program must not notice
            pass

    def _sample(self) -> None:
        # A collection here would run the program's finalizers in this thread. Before 3.11.9 it can also deadlock.
        collects = gc.isenabled()
        gc.disable()
        try:
            self._read_stack()
        finally:
            if collects:
                gc.enable()
        self._collectives.read_counters()
        if self._collectives.is_recorded:
            self._work.append("" if self._collectives.pending or self._occupation else self._where)

    def _read_stack(self) -> None:
        frame: Any = sys._current_frames().get(self._main)  # pylint: disable=protected-access
        stack, purposes, own = [], {}, None
        if len(self._described) > 10_000:
            self._described.clear()
        while frame:
            key = frame.f_code.co_name, frame.f_code.co_filename
            is_own, purpose = self._described.get(key) or self._described.setdefault(key, _describe(*key))
            stack.append((*key, frame.f_lineno))
            own, purposes[purpose], frame = own or (is_own and stack[-1]), True, frame.f_back
        moved, self._stack = stack != self._stack, stack
        self._moved |= moved
        self._computed |= moved and "model" in purposes
        if "model" in purposes:  # there the word means activation checkpointing
            purposes.pop("checkpointing", None)
        self._occupation = next((name for name in reversed(purposes) if name not in ("", "model")), "")
        self._where = "{} ({}:{})".format(*(own or stack[0]))

    def _check_main_thread(self) -> None:
        """Whether one native call has held it since the last check.

        The stack cannot tell: a loop that replays a CUDA graph is nearly always at the same `.item()`. So Python gets
        a call to make as soon as the main thread runs Python code again. That call runs none, and cannot fail.
        """
        self._is_held = self._unanswered[0]
        # Python 3.8 prints an error if it gets such a call on its way out.
        is_leaving = getattr(sys.modules["threading"].main_thread(), "_is_stopped", False)
        if not (self._is_held or self._moved or is_leaving) and "torch.distributed" in sys.modules:
            ctypes = sys.modules["ctypes"]
            add, reverse = ctypes.pythonapi["Py_AddPendingCall"], ctypes.pythonapi["PyList_Reverse"]
            self._unanswered.reverse()
            if add(reverse, ctypes.py_object(self._unanswered)):  # Python's queue is full
                self._unanswered.reverse()

    def _tell(self, is_over: bool) -> None:
        message = {
            "rank": self._rank,
            "ended": is_over,
            "stack": "\n".join("{} ({}:{})".format(*frame) for frame in self._stack[:_DEEPEST]),
            "where": self._where,
            "occupation": self._occupation,
            "moved": self._moved,
            "computed": self._computed,
            "cpu": time.process_time(),
            "work": "\n".join(self._work) if self._work else None,
            "held": self._is_held,
            "world": self._world,
            "pending": self._collectives.pending,
            "oldest": self._collectives.oldest,
            "groups": self._collectives.groups,
            "finished": self._collectives.finished(),
            "recorded": self._collectives.recorded,
        }
        self._work, self._moved, self._computed = [], False, False
        # No descriptor stays open, since a program may close them all and use the numbers again.
        folder = os.open(self._folder, os.O_PATH)
        try:
            sock = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
            try:
                sock.sendto(ascii(message).encode(), _socket.MSG_DONTWAIT, f"/proc/self/fd/{folder}/probes.sock")
            finally:
                sock.close()
        finally:
            os.close(folder)
