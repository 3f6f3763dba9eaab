"""What becomes of each symbolic link in a source, so that it leads to the same content on the nodes."""

from __future__ import annotations

import glob
import itertools
import os

from ...module_utils._job.image import is_within
from ...module_utils._job.model import Refusal
from ...module_utils._job.source import LARGE_FILE, PROJECT_FILES

_CODE, _CONFIGURATION = (".py", ".sh"), (".yaml", ".yml", ".toml")
_ENTRIES_SEEN = 2000


class Links:
    def __init__(self, root: str) -> None:
        self._root = root
        self._places = {root: "."}
        """The name in the source of each real folder that is shipped."""
        self.followed: dict[str, str] = {}
        """The links whose targets are shipped in their place."""
        self.to_storage: dict[str, str] = {}
        """Links to folders that are not shipped, so that each node must have them."""

    def text_of(self, name: str, path: str, *, is_needed: bool) -> str:
        """Where the link points on the nodes. Empty if its target is shipped in its place."""
        text, target = os.readlink(path), os.path.realpath(path)
        is_folder = os.path.isdir(path)
        if not (is_folder or os.path.isfile(path)):  # it dangles here, and may lead to something on the nodes
            return text
        place = next((real for real in self._places if is_within(target, real)), "")
        if place and (is_folder or not os.path.isabs(text)):
            # Every real folder is shipped once, so this also ends each loop.
            inside = os.path.relpath(f"/{self._places[place]}/{os.path.relpath(target, place)}", f"/{name}/..")
            return text if os.path.normpath(text) == inside else inside
        if is_folder and os.path.isabs(text) and not (is_needed and _holds_code(target)):
            self.to_storage.update({name: text} if is_needed else {})
            return text
        return ""

    def follow(self, name: str, path: str) -> str:
        """Notes that the link's target is shipped, and returns that."""
        target = self.followed[name] = os.path.realpath(path)
        if is_within(self._root, target) or target == "/":
            raise Refusal(
                f"the link {name} in job_source leads to {target}, which holds the source itself",
                "Make that folder the job_source, or name the link in job_source_exclude.",
            )
        if os.path.isdir(target):
            self._places[target] = name
        return target


def _holds_code(folder: str) -> bool:
    """Otherwise it is a place for data or output, which the job must use where it is."""
    if any(os.path.isfile(f"{folder}/{name}") for name in ("__init__.py", *PROJECT_FILES)):
        return True
    depths = ("*", "*/*", "*/*/*")
    near = itertools.chain.from_iterable(glob.iglob(f"{glob.escape(folder)}/{depth}") for depth in depths)
    files = list(filter(os.path.isfile, itertools.islice(near, _ENTRIES_SEEN)))
    if not files or any(os.path.getsize(path) >= LARGE_FILE for path in files):
        return False
    return any(path.endswith(_CODE) for path in files) or all(path.endswith(_CONFIGURATION) for path in files)
