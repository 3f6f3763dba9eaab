"""Asking the node: what a program prints, within a time limit, and what a small file says."""

from __future__ import annotations

import contextlib
import os
import subprocess
from typing import Mapping, Sequence

from .._job.model import Refusal

_REMEDY = "See whether it works there by hand, or raise job_start_timeout."


def call(
    argv: Sequence[str], environ: Mapping[str, str], seconds: float, remedy: str = _REMEDY
) -> subprocess.CompletedProcess[bytes]:
    """Raises Refusal if the program cannot be started or does not end in time."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, env=environ, cwd="/", timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        name = " ".join([os.path.basename(argv[0]), *filter(str.isalpha, argv[1:2])])  # such as `docker pull`
        raise Refusal(f"{name} gave no answer in {seconds:g} s", remedy) from None
    except OSError as error:
        raise Refusal(f"{argv[0]} cannot be run: {error.strerror}", "Install it anew.") from None


def printed_by(done: subprocess.CompletedProcess[bytes]) -> str:
    return b"\n".join((done.stdout, done.stderr)).decode(errors="replace")


def text_of(path: str | os.PathLike[str], most: int = 1 << 16) -> str:
    """Empty if the file cannot be read."""
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read(most)
    return ""
