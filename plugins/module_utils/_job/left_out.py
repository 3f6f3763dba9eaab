"""Telling that a job has failed on a file which was not shipped with its source. Pure."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Iterator, Mapping

from .image import is_within
from .model import Cause, Kind

IGNORED, EXCLUDED, PRIVATE, NOT_NAMED = "ignored", "excluded", "private", "not_named"
_WHY = {
    IGNORED: "{name} was left out of the source, since git ignores it. Add '!/{name}' to job_source_exclude.",
    EXCLUDED: "{name} was left out of the source by job_source_exclude. Take it out of there to ship it.",
    PRIVATE: "{name} was left out of the source, since it may hold secrets. job_env_file passes its variables on.",
    NOT_NAMED: "{name} was not shipped, since job_source is a single file. Set job_source to its folder.",
}
_MISSING = re.compile(
    r"no such file|not ?found|not exist|n't exist|(?:not|n't|unable to) (?:find|open|load)|is not a (?:local )?"
    r"(?:folder|directory|file)|no module named|cannot import name",
    re.IGNORECASE,
)
_MODULE = re.compile(r"No module named '?([\w.]+)|cannot import name '(\w+)' from '([\w.]+)'")
_PATH = re.compile(r"""['"`]([^'"`]+)['"`]|([^\s'"`:,()\[\]]*[/.][^\s'"`:,()\[\]]*[^\s'"`:,.()\[\]])""")


def why_missing(path: str, left_out: Mapping[str, str], source: str, workdir: str) -> str:
    """Empty unless this path is, or lies in, something that was left out. `left_out` has the reason by name."""
    wanted = os.path.join(workdir, path)
    names = (name for name in left_out if source and is_within(wanted, f"{source}/{name}"))
    return next((_WHY[left_out[name]].format(name=name) for name in names), "")


def explained(cause: Cause, left_out: Mapping[str, str], source: str, workdir: str) -> Cause:
    """With a remedy of its own, if the rank's last words say that it misses such a file."""
    if cause.kind is not Kind.EXIT or not _MISSING.search(cause.summary):
        return cause
    found = (why_missing(path, left_out, source, workdir) for path in _paths_in(cause.summary, left_out, source))
    why = next(filter(None, found), "")
    if why and "No module named" in cause.summary:  # an ignored folder is often named after a package, as wandb/ is
        why = f"{cause.remedy} If it is your own code: {why}"
    return replace(cause, remedy=why or cause.remedy)


def _paths_in(error: str, left_out: Mapping[str, str], source: str) -> Iterator[str]:
    """A module may be below any folder of the source, such as `src`."""
    module = _MODULE.search(error)
    if module:
        ending = "/" + (module[1] or f"{module[3]}.{module[2]}").replace(".", "/")
        yield from (
            f"{source}/{name}" for name in left_out if f"/{name}".partition(".")[0].rstrip("/").endswith(ending)
        )
    else:
        yield from (quoted or plain for quoted, plain in _PATH.findall(error))
