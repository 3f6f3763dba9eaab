"""Which hosts a play is for."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...module_utils._job.model import Refusal
from .._ansible.inventory import Inventory, split_patterns
from .reader import Variables

GROUPS = ("master", "workers", "spares", "slurm_login")


def job_hosts(
    variables: Variables, groups: Mapping[str, Sequence[str]], wanted: Sequence[str], *, always: bool = False
) -> list[str]:
    """Those of `job_hosts`, else those of the wanted groups. With `always`, both."""
    _require_no_byte_order_mark(variables.get("ansible_inventory_sources", list, []))
    inventory, given = Inventory(groups), split_patterns(variables.read("job_hosts") or ())
    for pattern in given:
        if pattern[0] not in "!&" and not inventory.hosts([pattern]):
            raise Refusal(f"job_hosts has {pattern}, which matches no host", "Correct job_hosts, or the inventory.")
    ours = [group for group in wanted if groups.get(group)]
    if not given and groups["all"] and not any(map(groups.get, GROUPS)):
        ours = ["all"]
    limit = variables.get("ansible_limit", str)
    parts = [given, ours] if always else [given or ours]
    names = list(dict.fromkeys(host for part in parts for host in inventory.hosts(part, limit)))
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
