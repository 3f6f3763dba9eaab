"""Which node each file of an output folder comes from, and its name on the controller. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ...module_utils._job.folder import host_folder_name
from ...module_utils._operations.output import Contents, File, Part
from ...module_utils._operations.places import OUTPUT


@dataclass(frozen=True)
class Wanted:
    file: File
    name: str
    """Its path on the controller, which has the host at its end where other content has its own name."""


def as_one_tree(by_host: Mapping[str, Sequence[Part]]) -> dict[str, Contents]:
    """A shared folder comes from the first host alone. The output folder's files keep their names."""
    outputs = [part for parts in by_host.values() for part in parts if part.place.kind == OUTPUT]
    names = {PurePosixPath(file.quoted) for part in outputs for file in part.contents.files}
    taken = {str(path) for name in names for path in (name, *name.parents)}
    shared: dict[str, str] = {}
    listings = {}
    for host, parts in by_host.items():
        own = [it for it in parts if not it.place.is_shared or shared.setdefault(it.place.prefix, host) == host]
        listings[host] = Contents(
            tuple(
                replace(file, quoted=f"{file.quoted}.workdir")
                if it.place.kind != OUTPUT and file.quoted in taken
                else file
                for it in own
                for file in it.contents.files
            ),
            tuple(name for it in own for name in it.contents.left_out),
            tuple(failure for it in own for failure in it.contents.failures),
        )
    return listings


def contested(listings: Mapping[str, Contents], host: str) -> tuple[File, ...]:
    """This host's files that only their content can tell from another host's."""
    counts = Counter((file.quoted, file.size) for contents in listings.values() for file in contents.files)
    return tuple(file for file in listings[host].files if counts[file.quoted, file.size] > 1)


def choose(
    listings: Mapping[str, Contents],
    hashes: Mapping[str, Mapping[str, str]],
    is_kept: Callable[[Wanted], bool],
) -> dict[str, list[Wanted]]:
    """Each content of each name comes once, from the first host that has it, and no two get the same name.

    `is_kept` says whether a file would replace one on the controller that has to stay.
    """
    own_names = {file.name for contents in listings.values() for file in contents.files}
    taken = {str(folder) for name in own_names for folder in PurePosixPath(name).parents}
    seen: set[tuple[str, str]] = set()
    chosen: dict[str, list[Wanted]] = {host: [] for host in listings}
    for host, contents in listings.items():
        for file in contents.files:
            version = file.quoted, hashes.get(host, {}).get(file.quoted, host)
            if version in seen:
                continue
            name = own = file.name
            while name in taken or (name != own and name in own_names) or is_kept(Wanted(file, name)):
                name += f".{host_folder_name(host)}"
            seen.add(version)
            taken.add(name)
            chosen[host].append(Wanted(file, name))
    return chosen
