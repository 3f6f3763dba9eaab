"""Module options that take the place of variables: their argument specs and their documentation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from .combinations import refused_by
from .definitions import DEFINITIONS, described_by, read_by

_TYPES = {
    "bool": ("flag",),
    "raw": ("flag_or",),
    "int": ("whole",),
    "dict": ("environment", "ulimits", "mapping", "environment_by_transport", "sweep"),
    "list": ("words", "lines", "patterns", "paths", "mounts", "host_patterns", "gpus", "folds", "slurm_options"),
}
"""By converter. The others take text, such as `90s`, or a number in place of its text."""


def _option_for(variable: str) -> dict[str, Any]:
    definition = DEFINITIONS[variable]
    kind = "list" if definition.list else next((it for it, own in _TYPES.items() if definition.type in own), "str")
    elements = {"elements": "int" if definition.type == "whole" else "str"} if kind == "list" else {}
    return {"type": kind, **elements, "variable": variable}


def _options(variables: Iterable[str], prefix: str = "job") -> dict[str, dict[str, Any]]:
    """An option is named as its variable, less `job_` or the module's own prefix."""
    return {re.sub(f"^(job|{prefix})_", "", name): _option_for(name) for name in variables}


def _of_engine(engine: str) -> dict[str, dict[str, Any]]:
    refused = refused_by(engine)
    return _options(name for name in read_by(engine) if name not in refused)


def _of_verb(prefix: str, *more: str) -> dict[str, dict[str, Any]]:
    own = (name for name in DEFINITIONS if name.startswith(f"{prefix}_") and name != "logs_host")
    return _options(["job_name", "job_state_dir", *own, *more], prefix)


OPTIONS = {
    "torchrun": _of_engine("torchrun"),
    "mpirun": _of_engine("mpirun"),
    "docker_trials": _of_engine("trials"),
    "sbatch": _of_engine("folds"),
    "job": _options(["job_name", "job_state_dir"]),
    "job_info": _of_verb("status"),
    "job_logs": _of_verb("logs"),
    "job_heal": _of_verb("heal", "job_secret_env", "job_env_file", "job_force", "job_wait"),
    "job_rerun": {
        **_of_verb("rerun", "job_secret_env", "job_env_file", "job_replace", "job_queue", "job_force", "job_wait"),
        "name": _option_for("job_name"),
        "new_name": _option_for("rerun_name"),
    },
    "job_report": _of_verb("report"),
    "job_fetch": _of_verb("fetch"),
    "job_ls": _of_verb("ls"),
    "job_du": _of_verb("du"),
    "job_clean": _options(["job_name", "job_state_dir", "clean_output"], "clean"),
    "job_exec": _of_verb("exec", "job_force"),
    "job_diagnose": _of_verb("diagnose"),
    "preflight": _of_verb("preflight", "job_venv", "job_setup", "job_env", "job_gpus", "job_network"),
    "stage": {"src": _option_for("stage_source"), **_options(["stage_dir", "stage_keep_free"], "stage")},
}
"""Each module's argument spec, as far as its options take the place of variables."""


def documentation_of(module: str, role: str) -> str:
    """The text of a doc fragment for a module's options, in that role's words."""
    options: dict[str, dict[str, Any]] = {}
    for option, spec in OPTIONS[module].items():
        definition = described_by(role, spec["variable"])
        otherwise = f", else {definition.default_text}" if definition.default_text else ""
        default = f"Default: the variable C({definition.name}){otherwise}."
        options[option] = {key: spec[key] for key in ("type", "elements") if key in spec}
        options[option]["description"] = [definition.doc, default]
    return json.dumps({"options": options})
