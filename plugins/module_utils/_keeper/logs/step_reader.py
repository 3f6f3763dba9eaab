"""Finds the training steps in a rank's output as it arrives: in plain lines, and in Trainer's and Lightning's bars."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from typing import Callable, Iterable, NamedTuple

from ..._job.steps import Steps

_BYTES_A_SECOND, _BURST = 64 << 10, 1 << 20
"""How much output is searched. Of a rank that prints more, only samples are."""
_SAMPLE = 4 << 10
_LONGEST_LINE = 1000
_MOST_COUNTERS = 16
_LOSS_LINES = "lines with a loss"

# Text, and not compiled patterns: `re` compiles each at its first use, which is after the keeper's start.
_COLOUR = r"\x1b\[[0-9;]*m"
_EPOCH_BAR = r"Epoch (\d{1,9})\b[^|]*\|[^|]*\| *(\d{1,12})/(\d{1,12}|\?) \["
# A bar below another one, as that of Trainer's evaluation is, ends by moving the cursor up.
_BAR = r"(?:(?:Steps|Train|Training): )? *\d{1,3}%\|[^|]*\| *(\d{1,15})/(\d{1,15}) \[[^\x1b]*$"
_STEP = r"""(?<![a-z/])(?:step|iter|iteration)['"]?[ \t:=\[]{1,12}(\d{1,15})(?!\w|\.\d)(?: ?/ *\d+)?"""
_MENTION = r"\b(?:at|from|to|of|every|after|per|until) (?:global.)?$"
_EVALUATION = r"(?<![a-z])(?:eval|val(?![a-hj-z])|test)"
_RESUMED = r"\b(?:resum|restor)(?:ed|ing)\b"
_NOT_RESUMED = r"\b(?:no|not|none|false|scratch|step 0)\b|n't|cannot|fail"


class _Reading(NamedTuple):
    counter: str
    step: int
    is_sure: bool
    epoch: int | None = None


class StepReader:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._allowance, self._fed_at = float(_BURST), clock()
        self._skipped = b""
        self._counters: dict[str, Steps] = {}
        self._began: dict[str, float] = {}
        self._last_bar = ""
        self._says_resumed = False
        self.steps: Steps | None = None
        """Another thread may read it."""

    def feed(self, text: bytes) -> None:
        """`text` starts with a line. A line that has not ended is left, since it will come again."""
        now = self._clock()
        self._allowance = min(self._allowance + (now - self._fed_at) * _BYTES_A_SECOND, _BURST)
        self._fed_at, self._skipped = now, b""
        if len(text) > max(self._allowance, _SAMPLE):
            text = text[-_SAMPLE:].partition(b"\n")[2]
        if len(text) > self._allowance:
            self._skipped = text
        else:
            self._allowance -= len(text)
            self._read(text)

    def finish(self) -> None:
        self._read(self._skipped)

    def _read(self, text: bytes) -> None:
        for whole in text.decode(errors="replace").split("\n")[:-1]:
            line = re.sub(_COLOUR, "", whole[:_LONGEST_LINE]) if "\x1b" in whole else whole[:_LONGEST_LINE]
            is_bar = "%|" in line or "/? [" in line
            reading = _of_bar(line) if is_bar else _of_line(line.lower())
            if reading:
                self._last_bar = reading.counter if is_bar else self._last_bar
                self._note(reading)
            elif line.startswith(("{'loss': ", "{'train_runtime': ")) and self._last_bar in self._counters:
                self._counters[self._last_bar] = replace(self._counters[self._last_bar], is_sure=True)
            elif "res" in line.lower() and re.search(_RESUMED, line.lower()):
                self._says_resumed |= not re.search(_NOT_RESUMED, line.lower())
        self.steps = most_telling(self._counters.values())

    def _note(self, reading: _Reading) -> None:
        counter, step, now = reading.counter, reading.step, self._fed_at
        known = self._counters.get(counter)
        if known is None and len(self._counters) >= _MOST_COUNTERS:
            del self._counters[min(self._counters.values(), key=lambda each: (each.is_sure, each.seconds)).counter]
        # A program may log step 0 before it loads its checkpoint, and then jump.
        if known and (known.first, known.count) == (0, 2) and 0 < 2 * (step - known.last) < known.last:
            self._began[counter] += known.seconds
            known = replace(known, first=known.last, count=1)
        if known is None:
            self._began[counter] = now
            new = Steps(counter, step, step, is_sure=reading.is_sure, epoch=reading.epoch)
            self._counters[counter] = replace(new, says_resumed=self._says_resumed)
        elif step != known.last:
            seconds, rises = round(now - self._began[counter], 2), known.rises and step > known.last
            self._counters[counter] = replace(known, last=step, count=known.count + 1, seconds=seconds, rises=rises)


def most_telling(found: Iterable[Steps | None]) -> Steps | None:
    """The first that surely counts training. Otherwise the one that has gone on longest, unlike a bar of start-up."""
    known = [each for each in found if each and (each.is_sure or each.count > 1)]
    return max(known, key=lambda each: (each.is_sure, 0 if each.is_sure else each.seconds), default=None)


def _of_bar(line: str) -> _Reading | None:
    """A bar is first drawn at 0, also where the program has resumed. So that drawing tells nothing."""
    if drawing := re.match(_EPOCH_BAR, line):
        epoch, done, total = int(drawing[1]), int(drawing[2]), drawing[3]
        if total == "?":
            return _Reading("epochs", done, True, epoch) if done else None
        return _Reading(f"epochs of {total}", epoch * int(total) + done, True) if done else None
    drawing = re.match(_BAR, line)
    return _Reading(f"bar of {drawing[2]}", int(drawing[1]), False) if drawing and int(drawing[1]) else None


def _of_line(line: str) -> _Reading | None:
    if "step" not in line and "iter" not in line:
        return None
    found = re.compile(_STEP).search(line, max(line.find("global"), 0)) or re.search(_STEP, line)
    if found is None:
        return None
    before, after = line[max(found.start() - 24, 0) : found.start()], line[found.end() :]
    loss = re.search(r"""loss\w*['"]?[ \t:=]+['"]?(?:[-+.\d]|nan|inf)""", line)
    if re.search(_MENTION, before) or re.search(
        _EVALUATION, before + line[found.start() : loss.start() if loss else 0]
    ):
        return None
    is_setting = before.endswith("_") and not before.endswith("global_")
    is_prose = re.search("[a-z]", after) and not re.search(r"\d", after)
    if not loss and (is_setting or is_prose):
        return None
    epoch = re.search(r"""epoch['"]?[ \t:=\[]+(\d{1,9})""", line)
    return _Reading(_LOSS_LINES if loss else "lines", int(found[1]), bool(loss), int(epoch[1]) if epoch else None)
