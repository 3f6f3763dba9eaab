"""What a program changes before it imports the preloaded modules. In a fork, the change would come too late for them.

The program's text is read and not run, since a rank that has begun cannot start again.
"""

from __future__ import annotations

import _ast
import contextlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

_SETS_ITS_ARGUMENT = ("environ.setdefault", "environ.pop", "putenv", "unsetenv")
_MOVES_IMPORTS = ("sys.path.insert", "chdir")


class Prologue:
    def __init__(
        self, modules: Iterable[str], search_path: list[str], loaded: Iterable[str], is_taken_in: Callable[[str], bool]
    ) -> None:
        """The search path has the project's folders, and `loaded` are the files that the imports have already run.

        `is_taken_in` says whether the imports depend on a variable.
        """
        self._awaited = [name.partition(".")[0] for name in modules]
        self._search_path, self._is_taken_in = search_path, is_taken_in
        self._seen = set(loaded)

    def first_conflict(self, kind: str, program: str) -> str:
        """`kind` is `-c`, `-m`, or else the program is a path."""
        if kind == "-c":
            conflicts = self._in_text(program, "the program", "")
        elif kind == "-m":
            conflicts = self._in_modules(f"{program}.__main__")
        else:
            conflicts = self._in_file(f"{program}/__main__.py" if os.path.isdir(program) else program, "")
        return next(conflicts, "")

    def _in_modules(self, name: str) -> Iterator[str]:
        """The project's own files that `import NAME` runs."""
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            for folder in self._search_path:
                stem = os.path.join(folder, *parts[:depth])
                yield from self._in_file(f"{stem}/__init__.py", ".".join(parts[:depth]))
                yield from self._in_file(f"{stem}.py", ".".join(parts[: depth - 1]))
        # The package stands for its modules, which a program seldom names: `from transformers import Trainer`.
        self._awaited = [each for each in self._awaited if each != parts[0]]

    def _in_file(self, path: str, package: str) -> Iterator[str]:
        if self._awaited and os.path.abspath(path) not in self._seen:
            self._seen.add(os.path.abspath(path))
            text = b""
            with contextlib.suppress(OSError), open(path, "rb") as file:
                text = file.read()
            yield from self._in_text(text, path, package)

    def _in_text(self, text: str | bytes, path: str, package: str) -> Iterator[str]:
        try:
            tree = compile(text, path, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        except (SyntaxError, ValueError):  # each rank reports it
            return
        for node in _walk(tree):
            if not self._awaited:
                return
            for name in _imported_by(node, package):
                yield from self._in_modules(name)
            change = self._change_by(node)
            if change:
                yield f"{path} {change} in line {node.lineno}, before it imports {self._awaited[0]}"

    def _change_by(self, node: Any) -> str:
        keys: list[Any] = []
        if isinstance(node, _ast.Subscript) and not isinstance(node.ctx, _ast.Load):
            keys = [node.slice if sys.version_info >= (3, 9) else getattr(node.slice, "value", None)]
            keys = keys if _is_named(node.value, "environ") else []
        elif isinstance(node, _ast.Call):
            if _is_named(node.func, *_MOVES_IMPORTS):
                return "changes where modules and files are found"
            if _is_named(node.func, *_SETS_ITS_ARGUMENT):
                keys = node.args[:1]
            elif _is_named(node.func, "environ.update"):
                keys = [key for given in node.args for key in getattr(given, "keys", [None])]
                keys += [keyword.arg for keyword in node.keywords]
            elif _is_named(node.func, "load_dotenv"):
                keys = [None]
        for name in (key.value if isinstance(key, _ast.Constant) else key for key in keys):
            if not isinstance(name, str):
                return "sets environment variables"
            if self._is_taken_in(name):
                return f"sets {name}"
        return ""


def _walk(tree: Any) -> Iterator[Any]:
    """In the order of the text."""
    stack = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += reversed(node)
        elif isinstance(node, _ast.AST):
            yield node
            stack.append([getattr(node, field, None) for field in node._fields])


def _imported_by(node: Any, package: str) -> list[str]:
    if isinstance(node, _ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, _ast.ImportFrom):
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        return [".".join(filter(None, (base, node.module, alias.name))) for alias in node.names]
    return []


def _is_named(node: Any, *names: str) -> bool:
    dotted = ""
    while isinstance(node, _ast.Attribute):
        dotted, node = f".{node.attr}{dotted}", node.value
    return f".{getattr(node, 'id', '')}{dotted}".endswith(tuple(f".{name}" for name in names))
