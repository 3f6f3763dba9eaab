"""Starts Ansible in any locale, with the collection that was installed with the command, and runs the command."""

import contextlib
import gc
import importlib
import locale
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path

_OURS = tuple(f"ansible_collections.muster.train.plugins.{kind}_utils." for kind in ("module", "plugin"))


class _WithBytecode:
    """Imports our code as Python does. Ansible's own loader would compile it anew on every start."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(_OURS)):
            return None
        return FileFinder(path[0], (SourceFileLoader, [".py"])).find_spec(name)


def main() -> None:
    _restore_locale()
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
    # ssh gets a password from the program `ansible` beside this one, and pipx and uv start this one through a link.
    sys.argv[0] = os.path.realpath(sys.argv[0])
    gc.disable()  # the imports leave no garbage, and looking for it would take a fifth of their time
    warnings.filterwarnings("ignore", module=r"ansible\.|cryptography\.")
    _import_in_utf8("ansible.cli")
    from ansible.plugins.loader import init_plugin_loader  # noqa: PLC0415, TID251 - nothing of ours imports before it

    # Otherwise a copy in ~/.ansible/collections would win, which may be another release.
    init_plugin_loader([str(Path(__file__).parent.parent)])
    sys.meta_path.insert(0, _WithBytecode)
    from ._verbs import muster  # noqa: PLC0415 - it needs the lines above

    gc.freeze()
    gc.enable()
    muster(prog_name="muster")


def _restore_locale() -> None:
    """Python sets LC_CTYPE when it finds no locale, and ssh would pass that on to the ranks."""
    if os.environ.get("LC_CTYPE") == "C.UTF-8":
        import psutil  # noqa: PLC0415 - most calls have a locale

        _set("LC_CTYPE", psutil.Process().environ().get("LC_CTYPE"))


def _import_in_utf8(module: str) -> None:
    """Ansible exits during its import unless the environment names a UTF-8 locale. Our children get the user's own."""
    own = os.environ.get("LC_ALL")
    with contextlib.suppress(locale.Error):
        os.environ["LC_ALL"] = locale.setlocale(locale.LC_ALL, "C.UTF-8")
    importlib.import_module(module)
    _set("LC_ALL", own)


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


if __name__ == "__main__":
    main()
