"""A job reserves the GPUs in its CUDA_VISIBLE_DEVICES. This refuses what would move its ranks to others. Pure."""

from __future__ import annotations

import re
from typing import Iterator

from .._job.model import Refusal
from .._job.plan import NodePlan
from .._runtimes import docker_options
from . import nested

_VARIABLE = "CUDA_VISIBLE_DEVICES"
_REMEDY = "Take that out, and choose the GPUs with job_gpus or job_gpus_per_node."
_ASSIGNED = re.compile(rf"\b{_VARIABLE}=[\"']?(?:([0-9][0-9,]*|(?:GPU|MIG)-[\w,/-]+)|\$\{{?\w*LOCAL_?(?:RANK|ID)\b)")
_OF_A_LAUNCHER = re.compile(r" (--gpu[_-]ids|--num_gpus|--num_accelerators|--include|--exclude|-i|-e)[= ](\S+)")


def require_reserved(plan: NodePlan) -> None:
    settings, visible = plan.settings, plan.environ.get(_VARIABLE)
    if _VARIABLE in settings.secret_env:
        raise Refusal(f"{_VARIABLE} is in job_secret_env, so the job cannot reserve its GPUs", _REMEDY)
    is_picked = settings.value("job_gpus_per_node") and settings.backend == "ssh"
    if (visible is None and not is_picked) or nested.has_only_its_own(plan):
        return
    own = [name.strip() for name in (visible or "").split(",")]
    given = docker_options.gpus_in(plan.runtime_args) if settings.runtime == "docker" else "all"
    if given != "all" and (visible or is_picked):
        raise Refusal(f"job_runtime_args chooses GPUs ({given}), and so does the job, which reserves its own", _REMEDY)
    for words, named in _choices(plan, len(own)):
        if is_picked or named is None or not set(named) <= set(own):
            reserved = "whichever are free" if is_picked else visible or "none"
            raise Refusal(f"the command chooses GPUs with {words}, but the job reserves {reserved}", _REMEDY)


def _choices(plan: NodePlan, count: int) -> Iterator[tuple[str, list[str] | None]]:
    """The words of the command that choose GPUs, each with those GPUs if they are known."""
    for found in _ASSIGNED.finditer(" ".join(plan.command)):
        yield found[0], found[1].strip(",").split(",") if found[1] else _first(count)
    launcher, at = nested.launcher_in(plan.command)
    options = " ".join(("", *nested.own_words(plan.command[at:]))) if launcher else ""
    for option, value in _OF_A_LAUNCHER.findall(options):
        words = f"{option} {value}"
        if option.startswith("--gpu") and value != "all":
            yield words, value.split(",")
        elif launcher == "deepspeed" and option.startswith("--num") and value.isdecimal():
            yield words, _first(min(int(value), count + 1))
        elif launcher == "deepspeed":
            slots = [host.partition(":")[2] for host in value.split("@")]
            yield words, ",".join(slots).split(",") if option in ("--include", "-i") and all(slots) else None


def _first(count: int) -> list[str]:
    return list(map(str, range(count)))
