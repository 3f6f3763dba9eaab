"""Which node each file of an output folder comes from. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._job.folder import host_folder_name
from ...module_utils._operations.output import Contents, File


@dataclass(frozen=True)
class Wanted:
    file: File
    name: str
    """Its path on the controller, which has the host at its end where an earlier node has other content."""


def contested(listings: Mapping[str, Contents], host: str) -> tuple[str, ...]:
    """This host's files that only their content can tell from another host's."""
    counts = Counter((file.name, file.size) for contents in listings.values() for file in contents.files)
    return tuple(file.name for file in listings[host].files if counts[file.name, file.size] > 1)


def choose(listings: Mapping[str, Contents], hashes: Mapping[str, Mapping[str, str]]) -> dict[str, list[Wanted]]:
    """Each content of each name comes once, from the first host that has it."""
    seen: dict[str, set[str]] = {}
    chosen: dict[str, list[Wanted]] = {host: [] for host in listings}
    for host, contents in listings.items():
        for file in contents.files:
            versions, version = seen.setdefault(file.name, set()), hashes.get(host, {}).get(file.name, host)
            if version not in versions:
                chosen[host].append(Wanted(file, f"{file.name}.{host_folder_name(host)}" if versions else file.name))
                versions.add(version)
    return chosen
