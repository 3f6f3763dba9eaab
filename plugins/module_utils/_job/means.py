"""The `means:` line with which each rank of the shuffle benchmark ends.

The format is that of `bench_shuffle.cpp` in cuDF's libcudf_streaming, with the units of RapidsMPF's `format_duration`
and `format_nbytes`. Older releases print the time in `sec`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Dict, Iterable

BENCHMARK = "libcudf_streaming_bench_shuffle"

_SECONDS = {"ns": 1e-9, "µs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "d": 86400}
BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB")

_NUMBER = r"([0-9]{1,20}(?:\.[0-9]{1,20})?)"
_RATE = rf"{_NUMBER} ({'|'.join(BYTE_UNITS)})/s"
_LINE = re.compile(
    rf"\bmeans: {_NUMBER} ({'|'.join(_SECONDS)}) \| local throughput: {_RATE} \| global throughput: {_RATE}"
)


@dataclass(frozen=True)
class Means:
    seconds: float
    local_throughput: float
    """Bytes a second."""
    global_throughput: float
    """This rank's estimate for all ranks together, so never to be summed."""


@dataclass(frozen=True)
class Measured:
    """What one node keeps about its part of a run."""

    means: Dict[str, Means]
    """By rank. One that printed no such line is missing."""
    ucx: Dict[str, str]


def last_means(lines: Iterable[str]) -> Means | None:
    found = None
    for match in filter(None, map(_LINE.search, lines)):
        time, unit, *rates = match.groups()
        local, total = (float(rates[at]) * 1024 ** BYTE_UNITS.index(rates[at + 1]) for at in (0, 2))
        found = Means(float(time) * _SECONDS[unit], local, total)
    return found
