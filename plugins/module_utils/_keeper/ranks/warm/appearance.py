"""What `ps` and /proc show as a process's command line and first environment, which a fork would else inherit."""

from __future__ import annotations

import ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping, Sequence

_PR_SET_MM, _PR_SET_MM_MAP = 35, 14
_NO_NEW_EXECUTABLE = 0xFFFFFFFF
_libc = ctypes.CDLL(None)
_libc.malloc.restype = _libc.sbrk.restype = ctypes.c_void_p
_libc.malloc.argtypes = _libc.sbrk.argtypes = [ctypes.c_ssize_t]


def raw(text: str) -> bytes:
    """The bytes that a shim would pass on, whatever the locale of the job's Python."""
    return text.encode("utf-8", "surrogateescape")


def show(argv: Sequence[str], environ: Mapping[str, str] | None = None) -> None:
    """It needs no privilege, but a kernel that is built for checkpoint and restore. Otherwise it does nothing."""
    with open("/proc/self/stat", "rb") as file:
        fields = [0, 0, 0, 0, *map(int, file.read().rpartition(b")")[2].split()[1:])]  # numbered as in proc(5)
    if len(fields) <= 51:
        return
    arguments = _place(argv)
    variables = fields[50:52] if environ is None else _place([f"{name}={value}" for name, value in environ.items()])
    # struct prctl_mm_map
    words = (ctypes.c_uint64 * 13)(*fields[26:28], *fields[45:48], 0, fields[28], *arguments, *variables)
    ctypes.c_uint32.from_buffer(words, 100).value = _NO_NEW_EXECUTABLE
    words[5] = _libc.sbrk(0)  # last, since an allocation may move it
    _libc.prctl(_PR_SET_MM, ctypes.c_ulong(_PR_SET_MM_MAP), words, ctypes.c_ulong(104), ctypes.c_ulong(0))


def _place(texts: Sequence[str]) -> list[int]:
    """The start and the end of a copy that is never freed."""
    data = b"".join(raw(text) + b"\0" for text in texts)
    start = _libc.malloc(len(data))
    ctypes.memmove(start, data, len(data))
    return [start, start + len(data)]
