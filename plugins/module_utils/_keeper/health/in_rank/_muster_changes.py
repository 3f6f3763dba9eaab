"""Changes a few modules as soon as the program has imported them, also in the workers that it spawns."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_changes: dict[str, Callable[[Any], None]] = {}
_sources: list[str] = []
"""This file's, and then those with the changes. A worker gets the text, since the files may have changed by then."""
_IN_A_WORKER = """
spaces = [{"__name__": "_muster"} for _source in sources]
for source, space in zip(sources, spaces):
    exec(source, space)
spaces[0]["_apply"](sources, [space["CHANGES"] for space in spaces[1:]])
"""


class _TheseFiles:
    """Runs in the process that unpickles it."""

    def __reduce__(self) -> Any:
        return exec, (_IN_A_WORKER, {"sources": _sources})


def _pass_on_to_workers(spawn: Any) -> None:
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "_muster": _TheseFiles()}


class _Finder:
    __module__ = "_muster"  # the same in a cold rank, a warm one and a worker

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _changes:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader

        def run_and_change(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            _changes[name](module)

        if loader and not isinstance(loader, type):
            loader.exec_module = run_and_change
        return spec


def _apply(sources: list[str], tables: list[dict[str, Callable[[Any], None]]]) -> None:
    if not _changes:
        tables = [{"multiprocessing.spawn": _pass_on_to_workers}, *tables]
        sys.meta_path.insert(0, _Finder())
    _sources.extend(sources)
    for table in tables:
        _changes.update(table)
        for name in table.keys() & sys.modules.keys():
            table[name](sys.modules[name])


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def install(module: Any) -> None:
    """`module.CHANGES` has a function for each name of a module. It must import no other file of ours."""
    _apply([*([] if _sources else [_read(__file__)]), _read(module.__file__)], [module.CHANGES])
