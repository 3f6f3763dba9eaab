"""What ran, and with which software. Pure."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence

from ...module_utils._job.model import name_some
from ...module_utils._job.record import Record
from ...module_utils._job.settings import ENGINES, Settings

_NAMES = {"python": "Python", "torch": "torch", "cuda": "CUDA", "nccl": "NCCL", "mpi": "MPI", "driver": "Driver"}


def versions(records: Sequence[Record]) -> dict[str, dict[str, str]]:
    """For each piece of software its versions, with the hosts that have each unless all agree."""
    found = {}
    for name in dict.fromkeys([*_NAMES, *(name for record in records for name in record.versions)]):
        hosts: dict[str, list[str]] = {}
        for record in records:
            hosts.setdefault(record.versions.get(name, "none"), []).append(record.node.host)
        if set(hosts) - {"none"}:
            where = {version: name_some(some, 3) if len(hosts) > 1 else "" for version, some in hosts.items()}
            found[_NAMES.get(name, name.capitalize())] = where
    return found


def commands(records: Sequence[Record]) -> list[tuple[str, str, str]]:
    """What, where, and the words. Those that nodes share stand once, and need no place if all do."""
    hosts: dict[tuple[str, str], list[str]] = {}
    for record in records:
        hosts.setdefault(("Each rank", shlex.join(record.invocation.rank or record.command)), []).append(
            record.node.host
        )
    for record in records:
        hosts.setdefault(("Directory", record.invocation.workdir), []).append(record.node.host)
    for record in records:
        for argv in record.invocation.launchers:
            hosts.setdefault(("Launcher", shlex.join(argv)), []).append(record.node.host)
    some = {key: name_some(where, 3) if len(where) < len(records) else "" for key, where in hosts.items()}
    return [(what, where, words) for (what, words), where in some.items() if words]


def variables(settings: Settings) -> dict[str, str]:
    """Those that are not at their defaults."""
    defaults = Settings(settings.name, **ENGINES[settings.engine]).variables()
    given = {name: value for name, value in settings.variables().items() if value != defaults.get(name)}
    special = {
        "job_env": _assignments(settings.env),
        "job_cluster_env": _assignments(settings.options.get("job_cluster_env", {})),
        "job_secret_env": "\n".join(f"{name}=********" for name in settings.secret_env),
        "job_setup": "\n".join(settings.setup),
        "job_source": f"content {settings.source[:16]}",
    }
    return {name: special.get(name) or _written(value) for name, value in given.items()}


def _assignments(env: Mapping[str, str]) -> str:
    return "\n".join(f"{name}={shlex.quote(value)}" for name, value in env.items())


def _written(value: object) -> str:
    if isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
        return shlex.join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
