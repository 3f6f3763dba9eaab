"""Which of a few environment variables native code has read.

`getenv` only compares names, and returns a pointer to the value. So each value is put on a page of its own, right
behind its name, and the kernel's page map tells whether that page has been touched.
"""

from __future__ import annotations

import contextlib
import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Iterator

_PAGE = os.sysconf("SC_PAGE_SIZE")
_READ, _WRITE, _PRIVATE, _DONT_NEED = 1, 2, 2, 4
_DECOY = "_MUSTER_DECOY"
"""Nothing asks for it. Whatever touches it has copied all variables, as `execve` and some OpenMP libraries do."""
_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.putenv.argtypes = [ctypes.c_void_p]


class NativeReads:
    def __init__(self) -> None:
        self._pages: dict[str, int] = {}

    @contextlib.contextmanager
    def watching(self, names: Iterable[str]) -> Iterator[None]:
        values = {name: os.environ[name] for name in names if name in os.environ}
        if hasattr(os, "memfd_create"):  # not in a Python that was built for an old C library
            self._pages = {name: _set_apart(name, value) for name, value in {**values, _DECOY: "1"}.items()}
        self.since_last_call()
        try:
            yield
        finally:
            os.unsetenv(_DECOY)

    def since_last_call(self) -> list[str]:
        touched = []
        with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pages:
            for name, page in self._pages.items():
                if ctypes.c_int64.from_buffer_copy(os.pread(pages.fileno(), 8, page // _PAGE * 8)).value < 0:
                    touched.append(name)  # the highest bit says that the page is present
                    _libc.madvise(page, _PAGE, _DONT_NEED)
        return [] if _DECOY in touched else touched


def _set_apart(name: str, value: str) -> int:
    """Returns the address of the value."""
    head = os.fsencode(f"{name}=")
    file = os.memfd_create("variable")
    size = os.write(file, head.rjust(_PAGE) + os.fsencode(value) + b"\0")
    start: int = _libc.mmap(None, size, _READ, _PRIVATE, file, 0)
    os.close(file)
    # Other rights make the name's page a mapping of its own, so the kernel does not bring in the value along with it.
    _libc.mprotect(start, _PAGE, _READ | _WRITE)
    _libc.putenv(start + _PAGE - len(head))
    return start + _PAGE
