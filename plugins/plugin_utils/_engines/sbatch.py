"""The `sbatch_` and `folds_` variables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from ...module_utils._slurm import request
from .._variables import convert
from .kind import EngineKind
from .torchrun import TORCHRUN

MOST_FOLDS = 500

_FOLD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_RANGE = re.compile(r"([0-9]{1,9})(?:-|\.\.)([0-9]{1,9})")
_ONE_TASK = "job_procs_per_node"
# Long and short option, and what to use in its place.
_OURS_IN_SBATCH = {
    ("job-name", "J"): "job_name",
    ("output", "o"): "job_log_dir",
    ("error", "e"): "job_log_dir",
    ("open-mode", ""): "job_log_dir",
    ("chdir", "D"): "job_workdir",
    ("wrap", ""): "job_command",
    ("array", "a"): "the folds playbook",
    ("wait", "W"): "job_wait",
    ("test-only", ""): "--check",
    ("clusters", "M"): "that cluster's login node",
    ("ntasks", "n"): _ONE_TASK,
    ("ntasks-per-node", ""): _ONE_TASK,
    ("signal", ""): "sbatch_signal",
    ("requeue", ""): "sbatch_requeue",
    ("no-requeue", ""): "sbatch_requeue",
    ("time", "t"): "sbatch_time",
    ("exclude", "x"): "sbatch_exclude",
    ("cpus-per-task", "c"): "sbatch_cpus_per_task",
    ("dependency", "d"): "sbatch_dependency",
}
_OURS_IN_SRUN = {
    ("input", "i"): "the logs playbook",
    ("output", "o"): "job_log_dir",
    ("error", "e"): "job_log_dir",
    ("pty", ""): "the logs playbook",
    ("unbuffered", "u"): "the logs playbook",
    ("nodes", "N"): "sbatch_nodes",
    ("ntasks", "n"): _ONE_TASK,
    ("ntasks-per-node", ""): _ONE_TASK,
}


def _line(value: Any) -> str:
    if re.search(r"[\x00-\x1f\x7f]", convert.text(value)):
        raise ValueError("one line of text")
    return convert.text(value)


def _require_no_sexagesimal(value: Any) -> None:
    if isinstance(value, float) or (isinstance(value, int) and not isinstance(value, bool) and value >= 60):
        raise ValueError('in quotes, like "12:00:00" or "90": YAML reads an unquoted 12:00:00 as the number 43200')


def _time(value: Any) -> str:
    _require_no_sexagesimal(value)
    request.parse_time(_line(value))
    return _line(value)


def _signal(value: Any) -> str:
    request.parse_signal(_line(value))
    return _line(value)


def _exclusive(value: Any) -> bool | str:
    if value in ("user", "mcs", "topo"):
        return str(value)
    try:
        return convert.flag(value)
    except ValueError:
        raise ValueError("true, false, user, mcs or topo") from None


def _dependency(value: Any) -> str:
    if not re.fullmatch(r"[\w:+,?]+", _line(value)):
        raise ValueError("a dependency as sbatch takes it, like afterok:123")
    return _line(value)


def _options(value: Any) -> tuple[str, ...]:
    """A word that is no option's value would be taken for the script, or start a heterogeneous job."""
    for item in value if isinstance(value, list) else ():
        _require_no_sexagesimal(item)
    words = convert.words(value)
    for before, word in zip(("", *words), words, strict=False):
        _line(f"[{word}]")
        is_value = before.startswith("-") and "=" not in before and word.lower() not in ("hetjob", "packjob", ":")
        if not (is_value or re.match(r"--?[A-Za-z]", word)):
            raise ValueError(f"options like --mem=0 or -C a100, but {word!r} belongs to none")
    return words


def _folds(value: Any) -> tuple[str, ...]:
    folds: list[str] = []
    for word in convert.listed(convert.text)(value):
        span = _RANGE.fullmatch(word)
        if span:
            numbers = range(int(span[1]), int(span[2]) + 1)
            width = len(span[1]) if span[1].startswith("0") else 0
            folds += [str(number).zfill(width) for number in numbers[: MOST_FOLDS + 1]] or [""]
        else:
            folds.append(word)
    if not 0 < len(folds) <= MOST_FOLDS or len(set(folds)) < len(folds) or not all(map(_FOLD.fullmatch, folds)):
        raise ValueError(f"1 to {MOST_FOLDS} different names of letters, digits, '.', '_' or '-', or ranges like 0-9")
    return tuple(folds)


def _require_not_ours(settings: Settings, variable: str, ours: Mapping[tuple[str, str], str]) -> None:
    for word in settings.options.get(variable, ()):
        name = word[2:].partition("=")[0]
        for (long, short), instead in ours.items():
            # Slurm takes any start of a long option that is not ambiguous.
            if long.startswith(name) if word.startswith("--") else short and word.startswith(f"-{short}"):
                raise Refusal(f"{variable} has {word}, which the launch sets itself", f"Use {instead} instead.")


def _validate(settings: Settings) -> None:
    TORCHRUN.validate(settings)
    if settings.runtime == "docker":
        remedy = f"Use Apptainer, which takes job_image as docker://{settings.image}."
        raise Refusal("a Docker container would run outside the job's allocation", remedy)
    _require_not_ours(settings, "sbatch_args", _OURS_IN_SBATCH)
    _require_not_ours(settings, "sbatch_srun_args", _OURS_IN_SRUN)
    wanted = request.Request.of(settings)
    if wanted.time_limit and wanted.notice >= wanted.time_limit:
        raise Refusal(
            f"sbatch_signal would come {wanted.notice} s before a time limit of only {wanted.time_limit} s",
            "Lower its seconds, or raise sbatch_time.",
        )


def _validate_folds(settings: Settings) -> None:
    _validate(settings)
    if "folds_list" not in settings.options:
        raise Refusal("folds_list is not set", "Give a list of folds, or a range like 0-9.")
    longest = f"{settings.name}.fold-{max(settings.options['folds_list'], key=len)}"
    if len(longest) > 64:
        raise Refusal(f"a fold's job would be named {longest}, which is over 64 characters", "Shorten job_name.")
    if "?" in settings.options.get("sbatch_dependency", "") and "folds_parallel" in settings.options:
        raise Refusal("Slurm cannot join a dependency with ? to that of folds_parallel", "Use commas, or unset one.")


SLURM = replace(
    TORCHRUN,
    variables={
        **TORCHRUN.variables,
        **{f"sbatch_{name}": _line for name in request.PLAIN_OPTIONS},
        "sbatch_time": _time,
        "sbatch_exclude": lambda value: (
            ",".join(map(_line, value)) or None if isinstance(value, list) else _line(value)
        ),
        "sbatch_exclusive": _exclusive,
        "sbatch_dependency": _dependency,
        "sbatch_signal": _signal,
        "sbatch_requeue": convert.flag,
        "sbatch_max_requeues": convert.whole(),
        "sbatch_exclude_after": convert.whole(),
        "sbatch_args": _options,
        "sbatch_srun_args": _options,
        "sbatch_python": _line,
        "sbatch_check": convert.flag,
    },
    validate=_validate,
)

FOLDS: EngineKind = replace(
    SLURM,
    variables={
        **SLURM.variables,
        "folds_list": _folds,
        "folds_parallel": convert.whole(1, MOST_FOLDS),
        "folds_require": convert.lines,
    },
    validate=_validate_folds,
)
