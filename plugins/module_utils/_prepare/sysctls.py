"""Set kernel parameters, and bring back the earlier values from a record on the node."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Mapping

from .base import Machine, Outcome, StepError, load, read, save, skip, write

_BUFFER_LIMITS = ("net.core.rmem_max", "net.core.wmem_max")
_LIMIT = re.compile(r"max|backlog|mem$|mem_default$")


class _RefusedError(StepError):
    """The kernel does not take a value."""


@dataclass(frozen=True)
class _Tuning:
    machine: Machine
    name: str

    @property
    def record(self) -> Path:
        """Maps each key that we changed to its `earlier` and `applied` values."""
        return self.machine.record(f"sysctl-{self.name}")

    @property
    def boot_file(self) -> Path:
        # Sorts after the numbered files, so that none of them undoes it at boot.
        return self.machine.top / "etc/sysctl.d" / f"zz-muster-{self.name}.conf"

    def path(self, key: str) -> Path:
        # As in sysctl(8), a slash in a dotted key stands for a dot in a name, such as the interface eth0.100.
        return self.machine.top / "proc/sys" / key.translate(str.maketrans("./", "/."))

    def values(self, keys: Iterable[str]) -> dict[str, str | None]:
        found: dict[str, str | None] = dict.fromkeys(keys)
        for key in found:
            with suppress(OSError):
                found[key] = " ".join(self.path(key).read_text().split())
        return found

    def put(self, key: str, value: str) -> None:
        try:
            self.path(key).write_text(f"{value}\n")
        except OSError as error:
            raise _RefusedError(f"The kernel refused {key}={value}: {error.strerror}. Check the value.") from error
        kept = self.values([key])[key]
        if kept != value:
            raise _RefusedError(f"{key} reads {kept} after {value} was set. Give it as `sysctl -n` prints it.")


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", params["name"], re.ASCII):
        raise StepError(f"tcp_tuning_name is {params['name']!r}. Use letters, digits, '.', '_' and '-'.")
    tuning = _Tuning(machine, params["name"])
    wanted = _parse({**dict.fromkeys(_BUFFER_LIMITS, params["buffer_max"]), **params["sysctls"]})
    if params["state"] == "query":
        return _outcome(False, tuning.values(wanted))
    try:
        return _tune(tuning, wanted, params["persist"]) if params["state"] == "present" else _restore(tuning, wanted)
    except _RefusedError as error:
        if not params["optional"]:
            raise
        return skip(str(error), {"in_force": tuning.values(wanted)})


def _parse(given: Mapping[Any, Any]) -> dict[str, str]:
    wanted = {}
    for key, value in given.items():
        if not re.fullmatch(r"\w+(\.[\w:@-]+(/[\w:@-]+)*)+", str(key), re.ASCII):
            raise StepError(f"{key!r} is no sysctl's name. Write it with dots, as in net.core.somaxconn.")
        words = value if isinstance(value, list) else [value]
        wanted[key] = " ".join(" ".join(str(int(word) if isinstance(word, bool) else word) for word in words).split())
        if not wanted[key] or not all(isinstance(word, (str, int)) for word in words):
            raise StepError(f"{key} is {value!r}. Give a whole number or text.")
    return wanted


def target(key: str, wanted: str, current: str) -> str:
    """The value to set. No field of a limit goes below what is in force."""
    if not _LIMIT.search(key.rpartition(".")[2]) or not re.fullmatch(r"\d+( \d+)*", current):
        return wanted
    if not re.fullmatch(r"\d+( \d+)*", wanted) or wanted.count(" ") != current.count(" "):
        raise StepError(f"{key} is {current} now, and {wanted} has another form. Give as many plain numbers.")
    return " ".join(str(max(int(new), int(old))) for new, old in zip(wanted.split(), current.split()))


def _outcome(changed: bool, in_force: Mapping[str, str | None], planned: Mapping[str, str] | None = None) -> Outcome:
    shown = {**in_force, **(planned or {})}
    listing = ", ".join(f"{key}={'unknown' if value is None else value}" for key, value in shown.items())
    return Outcome(changed, listing, {"in_force": in_force})


def _tune(tuning: _Tuning, wanted: Mapping[str, str], persist: bool) -> Outcome:
    in_force = tuning.values(wanted)
    current = {key: value for key, value in in_force.items() if value is not None}
    for key in sorted(wanted.keys() - current.keys()):
        if tuning.path(key).is_file():
            tuning.machine.require_root(f"Reading {key}", {"in_force": in_force})
        raise _RefusedError(f"There is no {key} to read. Check the name; in a container, tune the host instead.")
    targets = {key: target(key, wanted[key], current[key]) for key in wanted}
    changes = {key: value for key, value in targets.items() if value != current[key]}
    boot_text = "".join(f"{key} = {value}\n" for key, value in sorted(targets.items())) if persist else None
    if not changes and read(tuning.boot_file) == boot_text:
        return _outcome(False, in_force)
    tuning.machine.require_root(f"Setting {', '.join(changes or targets)}", {"in_force": in_force})
    for key in changes:
        if not os.access(tuning.path(key), os.W_OK):
            raise _RefusedError(f"{key} is read-only here. In a container, tune the host instead.")
    if tuning.machine.check:
        return _outcome(True, in_force, targets)
    _change(tuning, changes, current)
    write(tuning.boot_file, boot_text)
    return _outcome(True, tuning.values(wanted))


def _change(tuning: _Tuning, changes: Mapping[str, str], current: Mapping[str, str]) -> None:
    """Set all of the values or none. The record is written first, so an interrupted run can be undone."""
    before = load(tuning.record)
    record = dict(before)
    for key, value in changes.items():
        still_ours = key in before and before[key]["applied"] == current[key]
        record[key] = {"earlier": before[key]["earlier"] if still_ours else current[key], "applied": value}
    save(tuning.record, record)
    try:
        for key, value in changes.items():
            tuning.put(key, value)
    except _RefusedError:
        for key, now in tuning.values(changes).items():
            if now != current[key]:
                tuning.put(key, current[key])
        save(tuning.record, before)
        raise


def _restore(tuning: _Tuning, wanted: Iterable[str]) -> Outcome:
    record = load(tuning.record)
    keys = [*wanted, *record]
    in_force = tuning.values(keys)
    if not record and not tuning.boot_file.exists():
        return _outcome(False, in_force)
    tuning.machine.require_root("Restoring the earlier sysctl values", {"in_force": in_force})
    # A value that is no longer ours was reset by a reboot or chosen by someone else, and stays.
    earlier = {key: entry["earlier"] for key, entry in record.items() if in_force[key] == entry["applied"]}
    if tuning.machine.check:
        return _outcome(True, in_force, earlier)
    for key, value in earlier.items():
        tuning.put(key, value)
    write(tuning.boot_file, None)
    write(tuning.record, None)
    return _outcome(True, tuning.values(keys))
