"""From `job_sweep` or `folds_list` to the runs in a job's settings."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from ...module_utils._job import sweep
from ...module_utils._job.codec import encode
from ...module_utils._job.model import Refusal
from ...module_utils._job.placeholders import NAME
from ...module_utils._job.settings import FOLD, Settings
from .._variables.reader import Variables

_OURS = re.compile(r"(MUSTER|MASTER)_.*|(LOCAL_|NODE_)?RANK|NUM_GPU|WORLD_SIZE")
_ROOM_FOR_A_RUN = 12
_LARGEST = 1 << 20


def with_runs(settings: Settings, variables: Variables) -> Settings:
    if settings.workload == "folds":
        return _with_folds(settings)
    combinations = variables.read("job_sweep")
    if not combinations:
        return settings
    if len(settings.name) > sweep.LONGEST_NAME - _ROOM_FOR_A_RUN:
        most = sweep.LONGEST_NAME - _ROOM_FOR_A_RUN
        raise Refusal(f"a sweep's name has {most} characters at most, to leave room for its runs'", "Shorten job_name.")
    if len(json.dumps(combinations)) > _LARGEST:
        raise Refusal(f"the values of all runs take more than {_LARGEST} bytes", "Sweep over the names of files.")
    runs: dict[str, dict[str, str]] = {}
    for values in combinations:
        run = sweep.run_for(settings.name, values)
        if run in runs:
            raise Refusal(f"job_sweep has the run {run} twice", "Take one out. To repeat a run, add a name like seed.")
        for name in (name for name in values if _OURS.fullmatch(name) or name in settings.secret_env):
            raise Refusal(f"job_sweep has the name {name}, which the launch sets itself", "Choose another name.")
        runs[run] = values
    settings = replace(settings, runs=runs)
    for name in (name for name in unused_names(settings) if not name.isidentifier()):
        summary = f"job_sweep has {name}, but nothing uses @{{{name}}}, so the runs would not differ in it"
        raise Refusal(summary, f"Add {name}=@{{{name}}} to the command.")
    return settings


def _with_folds(settings: Settings) -> Settings:
    options = dict(settings.options)
    runs: dict[str, dict[str, str]] = {FOLD + fold: {} for fold in options.pop("folds_list")}
    longest = sweep.name_of(settings.name, max(runs, key=len))
    if len(longest) > sweep.LONGEST_NAME:
        summary = f"a fold's job would be named {longest}, which is over {sweep.LONGEST_NAME} characters"
        raise Refusal(summary, "Shorten job_name.")
    return replace(settings, runs=runs, options=options)


def unused_names(settings: Settings) -> list[str]:
    used = set(re.findall(rf"(?<!@)@\{{({NAME})", json.dumps(encode(replace(settings, runs={}, setup=())))))
    return sorted({name for values in settings.runs.values() for name in values} - used)
