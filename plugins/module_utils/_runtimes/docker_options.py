"""The options of `docker run`, and how the user's replace ours."""

from __future__ import annotations

import re
import resource
from typing import Mapping, Sequence

from .._job.folder import JobFolder
from .._node.limits import HIGHEST, UNLIMITED

NAME_PREFIX = "muster-"
FOR_TRAINING = (
    "--init",
    "--network=host",
    "--uts=host",
    "--ipc=host",
    "--security-opt=seccomp=unconfined",
    # An image's entry point may be its own program, and the keeper has the logs.
    "--entrypoint=",
    "--log-driver=none",
)
_ULIMITS = {"stack": "67108864", "memlock": UNLIMITED}
_ALIASES = {"--net": "--network", "-u": "--user"}


def label(folder: JobFolder) -> str:
    """The folder tells apart the jobs of two users, and of two inventory hosts on one machine."""
    return f"muster.train.job={folder.root}"


def ulimits(given: Mapping[str, str] | None) -> list[str]:
    options = []
    for name, text in (_ULIMITS if given is None else given).items():
        ceiling = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1]
        options.append(f"--ulimit={name}={text.replace(UNLIMITED, '-1').replace(HIGHEST, str(ceiling))}")
    return options


def gpus(devices: Sequence[str]) -> str:
    """Docker reads the value as CSV, so a list needs quotes of its own."""
    return f'--gpus="device={",".join(devices)}"' if devices else "--gpus=all"


def gpus_in(given: Sequence[str]) -> str:
    """The GPUs to which the user's options limit the container, such as `device=1`; or `all`."""
    said = [
        word.partition("=")[2] or following
        for word, following, subject in zip(given, [*given[1:], ""], _subjects(given))
        if subject == "--gpus"
    ]
    return next((each for each in said if not re.search(r"(^|=)all\b", each)), "all")


def merge(defaults: Sequence[str], given: Sequence[str]) -> list[str]:
    taken = set(_subjects(given))
    return [*(option for option in defaults if _subjects([option])[0] not in taken), *given]


def overrides(given: Sequence[str], option: str) -> bool:
    return option in _subjects(given)


def _subjects(words: Sequence[str]) -> list[str]:
    """What each option decides. Of those that may be repeated, one replaces only its like."""
    subjects = []
    for word, following in zip(words, [*words[1:], ""]):
        is_short = word[:1] == "-" and word[:2] != "--"
        flag, sign, value = (word[:2], word[2:], word[2:]) if is_short else word.partition("=")
        flag, value = _ALIASES.get(flag, flag), value if sign else following
        if flag == "--device" and value.startswith("nvidia.com/"):
            subjects.append("--gpus")
        elif flag == "--device" and value.startswith("/dev/infiniband"):
            subjects.append("--device /dev/infiniband")
        elif flag in ("--device", "--security-opt", "--ulimit", "--tmpfs"):
            subjects.append(f"{flag} {value.replace(':', '=').partition('=')[0]}")
        else:
            subjects.append(flag)
    return subjects
