"""Looking inside an image: one shell there answers many questions."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Sequence

from .._job.image import Lookup

_MARK = "muster-lookup"

# For a program that is found, it also looks up the interpreters that an engine may ask about next.
_SCRIPT = r"""
workdir=$1 venv=$2 PATH=${3:-${2:+$2/bin:}$PATH}
shift 3
set -f
say() { printf '%s\000' "$@"; }
test_of() { if "$@" >/dev/null 2>&1; then say yes; else say ''; fi; }
runs() { [ -f "$1" ] && [ -x "$1" ] && case $1 in /*) found=$1 ;; *) found=$PWD/$1 ;; esac; }
look() {
    found= line= IFS=:
    case $1 in */*) runs "$1" ;; *) for folder in $PATH; do runs "${folder:-.}/$1" && break; done ;; esac
    [ -r "$found" ] && read -r line <"$found"
    case $line in '#!'*) ;; *) line= ;; esac
    say "$1" "$found" "$line"
    test_of [ -f "$1" ]
}
say '' muster-lookup "$PATH"
test_of cd "$workdir"
test_of [ -d "$venv/bin" ]
test_of [ -d "$venv/conda-meta" ]
test_of "$(command -v python3 || command -v python)" -ISc 'import ctypes, sys; sys.exit(sys.version_info < (3, 8))'
for name; do
    look "$name"
    script=$found interpreter=${line#??}
    if [ -n "$interpreter" ]; then look "$interpreter"; look "${script%/*}/python3"; fi
done
"""


@dataclass(frozen=True)
class Found:
    path: str
    has_workdir: bool
    has_venv: bool
    is_conda: bool
    has_python: bool
    lookups: dict[str, Lookup]


def command(workdir: str, venv: str, path: str, names: Sequence[str]) -> tuple[str, ...]:
    """An empty `path` stands for the image's own, after the venv's."""
    return ("/bin/sh", "-c", _SCRIPT, "sh", workdir, venv, path, *names)


def parse(output: bytes) -> Found | None:
    """None if the shell did not get to speak. An entry point may print a banner first."""
    fields = os.fsdecode(output).partition(f"\0{_MARK}\0")[2].split("\0")[:-1]
    if len(fields) < 5:
        return None
    path, has_workdir, has_venv, is_conda, has_python, *rest = fields
    lookups = {
        name: Lookup(found and os.path.normpath(found), bool(is_file), line.strip())
        for name, found, line, is_file in zip(*[iter(rest)] * 4)
    }
    return Found(path, bool(has_workdir), bool(has_venv), bool(is_conda), bool(has_python), lookups)
