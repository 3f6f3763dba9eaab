"""Looking inside an image: one shell there answers many questions."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Sequence

from .._job.image import Lookup
from .._node.software import ASK_PYTHON, Python
from .base import CALLS_A_LAUNCHER

_MARK = "muster-lookup"

# For a program that is found, it also looks up the interpreters that an engine may ask about next.
_SCRIPT = r"""
workdir=$1 venv=$2 PATH=${3:-${2:+$2/bin:}$PATH} launchers=$4 question=$5
shift 5
set -f
say() { printf '%s\000' "$@"; }
test_of() { if "$@" >/dev/null 2>&1; then say yes; else say ''; fi; }
runs() { [ -f "$1" ] && [ -x "$1" ] && case $1 in /*) found=$1 ;; *) found=$PWD/$1 ;; esac; }
starts_ranks() { [ -n "$line" ] && grep -Eq "$launchers" "$1" && ! grep -q LOCAL_RANK "$1"; }
look() {
    found= line= IFS=:
    case $1 in */*) runs "$1" ;; *) for folder in $PATH; do runs "${folder:-.}/$1" && break; done ;; esac
    [ -r "$found" ] && read -r line <"$found"
    case $line in '#!'*) ;; *) line= ;; esac
    say "$1" "$found" "$line"
    test_of [ -f "$1" ]
    test_of starts_ranks "${found:-$1}"
}
say '' muster-lookup "$PATH"
test_of cd "$workdir"
test_of [ -d "$venv/bin" ]
test_of [ -d "$venv/conda-meta" ]
python=$(command -v python3 || command -v python)
say "$("$python" -Bc "$question" 2>/dev/null)"
test_of "$python" -ISc 'import ctypes, sys; sys.exit(sys.version_info < (3, 8))'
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
    python: Python
    has_python: bool
    lookups: dict[str, Lookup]


def command(workdir: str, venv: str, path: str, names: Sequence[str]) -> tuple[str, ...]:
    """An empty `path` stands for the image's own, after the venv's."""
    return ("/bin/sh", "-c", _SCRIPT, "sh", workdir, venv, path, CALLS_A_LAUNCHER, ASK_PYTHON, *names)


def parse(output: bytes) -> Found | None:
    """None if the shell did not get to speak. An entry point may print a banner first."""
    fields = os.fsdecode(output).partition(f"\0{_MARK}\0")[2].split("\0")[:-1]
    if len(fields) < 6:
        return None
    path, has_workdir, has_venv, is_conda, said, has_python, *rest = fields
    lookups = {
        name: Lookup(found and os.path.normpath(found), bool(is_file), line, bool(starts_ranks))
        for name, found, line, is_file, starts_ranks in zip(*[iter(rest)] * 5)
    }
    return Found(path, bool(has_workdir), bool(has_venv), bool(is_conda), Python.parse(said), bool(has_python), lookups)
