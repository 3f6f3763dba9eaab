"""Which hosts a play is for."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.inventory.manager import InventoryManager, split_host_pattern

from ...module_utils._job.model import Refusal
from .._variables.reader import Variables

GROUPS = ("master", "workers", "spares", "slurm_login")


def job_hosts(
    loader: Any, variables: Variables, groups: Mapping[str, Sequence[str]], wanted: Sequence[str], *, always: bool
) -> list[str]:
    _require_no_byte_order_mark(variables.get("ansible_inventory_sources", list, []))
    inventory = InventoryManager(loader, parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group=group)
    given = variables.get("job_hosts", _patterns, [])
    for pattern in given:
        if pattern[0] not in "!&" and not inventory.get_hosts(pattern):
            raise Refusal(f"job_hosts has {pattern}, which matches no host", "Correct job_hosts, or the inventory.")
    ours = [group for group in wanted if groups.get(group)]
    if not given and groups["all"] and not any(map(groups.get, GROUPS)):
        ours = ["all"]
    limit = variables.get("ansible_limit", str)
    inventory.subset(limit)
    parts = [given, ours] if always else [given or ours]
    names = list(dict.fromkeys(host.name for part in parts if part for host in inventory.get_hosts(part)))
    if not names:
        where = "job_hosts" if given else f"the groups {', '.join(wanted)}"
        raise Refusal(
            f"there is no host in {where}" + (f" within --limit {limit}" if limit else ""),
            "Give an inventory with -i, such as inventories/cluster, or set job_hosts.",
        )
    return names


def _require_no_byte_order_mark(sources: Sequence[str]) -> None:
    """Ansible only warns and skips such an INI file, or takes the mark for part of a host's name."""
    for source in map(Path, sources):
        for path in sorted(source.iterdir()) if os.path.isdir(source) else [source]:
            if path.suffix in ("", ".ini") and os.path.isfile(path) and os.access(path, os.R_OK):
                with path.open("rb") as file:
                    if file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                        summary = f"the inventory {path} starts with a byte-order mark, which Ansible cannot read"
                        raise Refusal(summary, "Save it as UTF-8 without one.")


def _patterns(value: Any) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith('["'):
        value = json.loads(value)
    return [str(pattern) for pattern in split_host_pattern(value if isinstance(value, list) else str(value))]
