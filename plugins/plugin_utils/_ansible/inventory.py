"""Ansible's host patterns. A plugin cannot reach the play's inventory, so a second one is built from `groups`.

Ansible's own lookup `inventory_hostnames` does the same, but it knows no `--limit`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.parsing.dataloader import DataLoader


class Inventory:
    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._manager = InventoryManager(DataLoader(), parse=False)
        for group, hosts in groups.items():
            self._manager.add_group(group)
            for host in hosts:
                self._manager.add_host(host, group=group)

    def hosts(self, patterns: Sequence[str], limit: str | None = None) -> list[str]:
        self._manager.subset(limit)
        return [host.name for host in self._manager.get_hosts(list(patterns))] if patterns else []


def split_patterns(patterns: Sequence[str]) -> list[str]:
    """`a:b,!c` is three patterns."""
    return [str(pattern) for pattern in split_host_pattern(list(patterns))]
