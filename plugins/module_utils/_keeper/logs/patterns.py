"""Matches the user's patterns in a child process. A slow search holds Python's lock, so a thread would not do."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
from typing import NamedTuple

from ..._job.settings import Settings

# It answers a batch of lines with a line for each finding and a full stop. The timer kills it when one line has taken
# a second of processor time. Short lines go first, so only lines longer than that one are then left out.
_MATCHER = """
import json, re, signal, sys
progress, *fatal = map(re.compile, json.loads(sys.stdin.readline()))
for batch in sys.stdin:
    progressed = not progress.pattern
    for number, line in sorted(enumerate(json.loads(batch)), key=lambda each: len(each[1]) // 1000):
        signal.setitimer(signal.ITIMER_VIRTUAL, 1)
        if not progressed and progress.search(line):
            progressed = True
            print("progress", flush=True)
        if any(pattern.search(line) for pattern in fatal):
            print(number, flush=True)
            break
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(".", flush=True)
"""


class Findings(NamedTuple):
    progress: bool
    fatal: str | None
    complete: bool


class Patterns:
    def __init__(self, settings: Settings) -> None:
        self._patterns = [settings.progress_pattern, *settings.fatal_patterns]
        self._process: subprocess.Popen[bytes] | None = None

    def pids(self) -> list[int]:
        return [process.pid for process in [self._process] if process]

    def search(self, text: bytes) -> Findings:
        if not any(self._patterns):
            return Findings(progress=False, fatal=None, complete=True)
        lines = text.decode(errors="replace").splitlines()
        answers = self._ask(lines)
        fatal = next((lines[int(answer)] for answer in answers if answer.isdigit()), None)
        return Findings(b"progress" in answers, fatal, b"." in answers)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _ask(self, lines: list[str]) -> list[bytes]:
        """A matcher that has died between two batches is started again."""
        answers: list[bytes] = []
        if self._process and self._process.poll() is not None:
            self.close()
        with contextlib.suppress(OSError):
            messages = [lines] if self._process else [self._patterns, lines]
            pipe, argv = subprocess.PIPE, [sys.executable, "-IS", "-c", _MATCHER]
            process = self._process = self._process or subprocess.Popen(argv, stdin=pipe, stdout=pipe, cwd="/")
            if not (process.stdin and process.stdout):
                raise AssertionError("the matcher was given pipes")
            process.stdin.write("".join(f"{json.dumps(message)}\n" for message in messages).encode())
            process.stdin.flush()
            for answer in process.stdout:
                answers.append(answer.strip())
                if answers[-1] == b".":
                    return answers
        self.close()
        return answers
