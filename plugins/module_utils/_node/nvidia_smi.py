"""Running `nvidia-smi`, and reading what it prints.

A cell that a GPU cannot report holds words in brackets, such as `[N/A]`. A GPU that needs a reset keeps its row, and
says so in some cells. A GPU that has fallen off the bus gets a line of complaint in place of its row. Older drivers
then print no row at all.
"""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from typing import Dict, Mapping, Sequence

from .._job.model import Refusal
from .asking import call, printed_by

Row = Dict[str, str]
"""Cells by the name of their field."""

GONE, NEEDS_RESET = "is gone from nvidia-smi", "requires a reset"
NO_DEVICES = "No devices were found"

_TIMEOUT = 30
_MOST_GPUS = 64
_REMEDY = "Repair the driver, or set job_gpus to none to run without GPUs."
_LOST = re.compile(
    r"device handle for GPU(?:([0-9]+):(?= ))? *(?:([0-9A-F]+:[0-9A-F]{2}:[0-9A-F]{2}\.[0-9]))?", re.IGNORECASE
)
_LISTED = re.compile(r"^(?:GPU (\d+):| +MIG .* Device +(\d+):).*\(UUID: (\S+)\)", re.MULTILINE)
_SLICE_ROW = re.compile(r"^\| +(\d+) +(\d+) +(\d+) +(\d+) +\|", re.MULTILINE)
_PROCESS_ROW = re.compile(r"^\| +(\d+) +(\d+) +(\d+) +(\d+) +[A-Z+]+ ", re.MULTILINE)


def program(environ: Mapping[str, str]) -> str | None:
    return shutil.which("nvidia-smi", path=environ.get("PATH"))


def query(subject: str, fields: Sequence[str]) -> list[str]:
    """The arguments that ask for these fields of each `gpu`, or of the `compute-apps`."""
    return [f"--query-{subject}={','.join(fields)}", "--format=csv,noheader,nounits"]


def rows_in(said: str, fields: Sequence[str]) -> list[Row]:
    """Only the last field may hold commas."""
    lines = ([cell.strip() for cell in line.split(",", len(fields) - 1)] for line in said.splitlines())
    return [dict(zip(fields, cells)) for cells in lines if len(cells) == len(fields)]


def gpus_in(said: str, fields: Sequence[str]) -> list[Row]:
    return [row for row in rows_in(said, fields) if row["index"].isdecimal()]


def lost_in(said: str) -> list[tuple[str, str]]:
    """The index and the PCI address of each GPU that it complains of. Older drivers leave the index out."""
    return list(dict.fromkeys((index, address(bus)) for index, bus in _LOST.findall(said)))


def address(bus_id: str) -> str:
    """A table has more leading zeros than a complaint."""
    return bus_id.upper()[-len("0000:00:00.0") :]


def fault_in(row: Row) -> str:
    if "[GPU requires reset]" in row.values():
        return NEEDS_RESET
    return GONE if "[GPU is lost]" in row.values() or not row["uuid"].startswith("GPU-") else ""


def whole(cell: str) -> int | None:
    return int(cell) if cell.isdecimal() else None


def run(arguments: Sequence[str], environ: Mapping[str, str]) -> str:
    """What it prints, or nothing where there is no nvidia-smi. A lost GPU is an answer, and no failure."""
    path = program(environ)
    if path is None:
        return ""
    done = call([path, *arguments], environ, _TIMEOUT, _REMEDY)
    said = printed_by(done)
    if done.returncode and not (NO_DEVICES in said or lost_in(said) or "[GPU " in said):
        raise Refusal(f"nvidia-smi failed: {said.strip()[:300] or done.returncode}", _REMEDY)
    return said


def ask_gpus(fields: Sequence[str], environ: Mapping[str, str]) -> list[Row]:
    """A row for each GPU, by index. That of a lost GPU is empty but for the index."""
    said = run(query("gpu", fields), environ)
    rows, lost = {row["index"]: row for row in gpus_in(said, fields)}, lost_in(said)
    if lost and not (rows and all(index for index, _bus in lost)):
        return _ask_each(fields, environ, len(lost))
    rows = {**{index: _blank(fields, index) for index, _bus in lost}, **rows}
    return sorted(rows.values(), key=lambda row: int(row["index"]))


def _ask_each(fields: Sequence[str], environ: Mapping[str, str], lost: int) -> list[Row]:
    """At least `lost` GPUs are known to give no row."""
    rows: list[Row] = []
    for index in map(str, range(_MOST_GPUS)):
        said = run([*query("gpu", fields), f"--id={index}"], environ)
        own = gpus_in(said, fields)
        if not (own or lost > 0 or lost_in(said)):
            return rows
        rows += own or [_blank(fields, index)]
        lost -= not own
    raise Refusal(f"nvidia-smi failed: {said.strip()[:300]}", _REMEDY)


def _blank(fields: Sequence[str], index: str) -> Row:
    return {**dict.fromkeys(fields, ""), "index": index}


@dataclass(frozen=True)
class Slice:
    """A MIG device."""

    index: str
    """Of its GPU."""
    uuid: str
    place: str
    """Its GPU instance and compute instance, as in `3/0`."""
    pids: tuple[int, ...]


def ask_slices(environ: Mapping[str, str]) -> list[Slice]:
    """No query has them: `-L` gives their UUIDs, and the plain table says which process is on which."""
    table, index, slices = run([], environ), "", []
    places = {(gpu, number): f"{instance}/{part}" for gpu, instance, part, number in _SLICE_ROW.findall(table)}
    processes = [(gpu, f"{instance}/{part}", int(pid)) for gpu, instance, part, pid in _PROCESS_ROW.findall(table)]
    for gpu, number, uuid in _LISTED.findall(run(["-L"], environ)):
        index, place = gpu or index, places.get((index, number), "")
        if number:
            slices.append(Slice(index, uuid, place, tuple(pid for *on, pid in processes if on == [index, place])))
    return slices
