"""The only code that changes a root: it sets files aside, puts a version in place, and takes our old copies out."""

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import shutil
from typing import Collection, Iterable

from .._job.folder import make_private
from .._node import tree
from . import names
from .copying import OnBytes, duplicate, is_linked, spare_bytes
from .ledger import Laid, Ledger
from .model import File, Found, Version
from .roots import Root
from .vault import Vault, has, stamp_of


class Layer:
    def __init__(self, root: Root, vault: Vault, ledger: Ledger, host: str) -> None:
        self._root, self._vault, self._ledger, self._host = root, vault, ledger, host

    def set_aside(self, found: Found, but_for: Version | None, place: str) -> list[str]:
        """Returns what was moved, by a name that the user knows."""
        root, staying = self._vault.root, but_for.stamps if but_for else set()
        if found.is_folder and names.is_save_folder(found.key) and not (but_for and but_for.key == found.key):
            members = [found.key, *found.pointers]
        else:
            members = [
                name for name, file in {**found.files, **found.pointers}.items() if (name, file.stamp) not in staying
            ]
        moved = [name for name in members if self._move(name, place)]
        return (
            [posixpath.join(root, found.key).rstrip("/")]
            if moved and found.is_folder
            else [f"{root}/{name}" for name in moved]
        )

    def lay(
        self, version: Version, wanted: Iterable[tuple[int, str]], place: str, on_bytes: OnBytes, *, is_spread: bool
    ) -> list[str]:
        """Put these files of the vault in their place. Returns those that were in the way, and are set aside now."""
        moved, root = [], self._vault.root
        for part, name in wanted:
            file, path, writer = version.parts[part].files[name], f"{root}/{name}", version.parts[part].host
            is_copy = self._ledger.is_copy(name)
            if not has(path, file):
                if is_copy:
                    os.unlink(path)
                moved += [path] if self._move(name, place) else []
                tree.make_folders(*self._root.split(name))
                kept = self._vault.place(version, part, name)
                if is_linked(file, version) or spare_bytes(root) > 2 * file.size:
                    duplicate(kept, path, file, version, on_bytes)
                else:
                    shutil.move(kept, path)
                is_copy = is_spread and writer != self._host
            laid = File(*stamp_of(os.lstat(path)), link=file.link)
            self._ledger.laid[name] = Laid(laid, writer, is_copy, version.is_rewritten, version.id)
        self._ledger.save()
        return moved

    def set_aside_rest(self, versions: Collection[str], place: str) -> list[str]:
        """The node's own files of these versions. `withdraw` removes our copies."""
        root, rest = self._vault.root, {name: it for name, it in self._ledger.laid.items() if it.version in versions}
        own = [name for name, laid in rest.items() if not laid.is_copy and has(f"{root}/{name}", laid.file)]
        return [f"{root}/{name}" for name in own if self._move(name, place)]

    def _move(self, name: str, place: str) -> bool:
        if not tree.is_reached(*self._root.split(name)):
            return False
        self._vault.open()
        make_private(os.path.dirname(f"{place}/{name}"))
        try:
            os.rename(f"{self._vault.root}/{name}", f"{place}/{name}")
        except OSError as error:
            if error.errno != errno.EXDEV or not os.access(os.path.dirname(f"{self._vault.root}/{name}"), os.W_OK):
                raise
            shutil.move(f"{self._vault.root}/{name}", f"{place}/{name}")
        self._remove_empty_folders(name)
        return True

    def withdraw(self, but_for: Version | None, members: Collection[str], *, is_master: bool) -> None:
        """Remove our copies of other versions, since a script prunes only where it saves.

        The master keeps those of a node that has left, which may be the only ones.
        """
        for name, laid in list(self._ledger.laid.items()):
            path = f"{self._vault.root}/{name}"
            if but_for and laid.version == but_for.id:
                continue
            if self._ledger.is_copy(name) and (laid.writer in members or not is_master):
                os.unlink(path)
                self._remove_empty_folders(name)
            if not (laid.is_rewritten and has(path, laid.file)):
                del self._ledger.laid[name]
        self._ledger.save()

    def _remove_empty_folders(self, name: str) -> None:
        """Those above this name, since a script may take an empty folder for a checkpoint."""
        with contextlib.suppress(OSError):
            while name := os.path.dirname(name):
                os.rmdir(f"{self._vault.root}/{name}")
