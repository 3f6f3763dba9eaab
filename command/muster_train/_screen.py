"""A job's output on the user's screen, or in a pipe."""

from __future__ import annotations

import re
import shutil
import time
from typing import TextIO

from ansible_collections.muster.train.plugins.module_utils._job.result import Job
from ansible_collections.muster.train.plugins.module_utils._job.terminal import printable
from ansible_collections.muster.train.plugins.module_utils._node.tail import bar_in
from ansible_collections.muster.train.plugins.module_utils._operations.follow import Piece
from ansible_collections.muster.train.plugins.plugin_utils._output.text import spans

from ._console import has_colour, is_terminal
from ._folding import Batch, Line

_HOLD_SECONDS = 0.15
"""How long a line waits for the same one from other ranks."""
_MOST_HELD = 20_000
_BAR_SECONDS_IN_A_PIPE = 10
_MOST_BARS = 1000
_LABEL = re.compile(r"\[(?:rank ([0-9]+)|([^\]]{1,40}))\] ")
_CONTROL = re.compile(r"(\x1b\[[0-9;:]*m)|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UP = "\x1b[A"


class Screen:
    def __init__(self, stream: TextIO, job: Job, rank: int | None) -> None:
        self._stream, self._job, self._rank = stream, job, rank
        self._is_terminal, self._has_colour = is_terminal(stream), has_colour(stream)
        self._batch, self._due = Batch(), 0.0
        self._attempts: dict[str, int] = {}
        self._bars: dict[tuple[str, str, bytes], Line] = {}
        """The last drawing of each bar, unless that has been printed."""
        self._full: dict[tuple[str, str], bytes] = {}
        """For each writer of bars, the one that it has just filled."""
        self._bars_printed, self._drawn = time.monotonic(), False

    @property
    def patience(self) -> float | None:
        """Seconds until `refresh` has something to do."""
        if self._batch.lines:
            return max(self._due - time.monotonic(), 0)
        return _BAR_SECONDS_IN_A_PIPE if self._bars and not self._is_terminal else None

    def add(self, host: str, piece: Piece) -> None:
        file, settings = piece.file, self._job.record.settings
        run = file.job.removeprefix(settings.name).lstrip(".")
        job = run or ("" if settings.is_gang else host)
        if file.attempt > self._attempts.setdefault(run, file.attempt) and file.attempt:
            if self._attempts[run]:
                self.close()
                self._stream.write(f"{run and f'{run} '}{printable(piece.heading)}\n")
            self._attempts[run] = file.attempt
        if not self._batch.lines:
            self._due = time.monotonic() + _HOLD_SECONDS
        for number, text in enumerate(piece.text.split("\n")):
            line = self._parse(job, file.host or host, text) if file.attempt else Line(job, "slurm", text)
            line.time = piece.times[number] if piece.times and file.attempt else ""
            if not self._takes_as_bar(line):
                self._batch.add(line)
        if len(self._batch.lines) > _MOST_HELD:
            self._due = 0
            self.refresh()

    def _parse(self, job: str, host: str, text: str) -> Line:
        if self._rank is not None:
            return Line(job, "", text, ranks=[self._rank])
        label = _LABEL.match(text)
        if label and label[1]:
            return Line(job, "", text[label.end() :], ranks=[int(label[1])])
        where = "" if host == job else host
        return Line(job, f"{where} {label[2]}".strip(), text[label.end() :]) if label else Line(job, where, text)

    def _takes_as_bar(self, line: Line) -> bool:
        """A full bar is a line like any other. tqdm draws it twice, and clears a bar with blank lines."""
        writer = (line.job, line.writer or str(line.ranks))
        if writer in self._full:
            line.text = line.text.replace(_UP, "")
            if not line.text.strip():
                return True
        found = bar_in(line.text.encode()) if " [" in line.text else None
        if found is None:
            return False
        (name, is_full), line.text = found, line.text.replace(_UP, "")
        self._bars.pop((*writer, name), None)
        was_full, self._full[writer] = self._full.get(writer) == name, name if is_full else b""
        if not is_full:
            self._bars[*writer, name] = line
            if len(self._bars) > _MOST_BARS:
                del self._bars[next(iter(self._bars))]
        return was_full or not is_full

    def refresh(self) -> None:
        now = time.monotonic()
        if self._bars and not self._is_terminal and now - self._bars_printed >= _BAR_SECONDS_IN_A_PIPE:
            self._release_bars()
        if not self._batch.lines or now >= self._due:
            self._write()

    def close(self) -> None:
        """Print what is held, and each unfinished bar as it stands."""
        self._release_bars()
        self._write()

    def _release_bars(self) -> None:
        newest = {key[:2]: line for key, line in self._bars.items()}
        for line in newest.values():
            self._batch.add(line)
        self._bars, self._bars_printed = {}, time.monotonic()

    def _write(self) -> None:
        lines, self._batch = self._batch.in_order(), Batch()
        text = "\r\x1b[K" * self._drawn + "".join(f"{self._prefix(line)}{self._safe(line.text)}\n" for line in lines)
        self._drawn = self._is_terminal and bool(self._bars)
        if self._drawn:
            line = min(reversed(self._bars.values()), key=lambda each: each.ranks)
            text += printable(self._prefix(line) + line.text)[: shutil.get_terminal_size().columns - 1]
        self._stream.write(text)
        self._stream.flush()

    def _prefix(self, line: Line) -> str:
        ranks = line.ranks
        who = f"rank {ranks[0] if len(ranks) == 1 else spans(ranks)}" if ranks else line.writer
        prefix = f"{line.time and f'{line.time} '}[{printable(f'{line.job} {who}'.strip())}]"
        return f"\x1b[2m{prefix}\x1b[0m " if self._has_colour else f"{prefix} "

    def _safe(self, text: str) -> str:
        """Colours stay where they are wanted. Any other control character is shown, and does nothing."""
        if text.isprintable():
            return text
        colour = self._has_colour
        text = _CONTROL.sub(lambda found: found[1] * colour if found[1] else f"\\x{ord(found[0]):02x}", text)
        return text + "\x1b[0m" * ("\x1b" in text)
