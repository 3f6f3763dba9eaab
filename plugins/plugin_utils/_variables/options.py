"""Module options that take the place of variables: their argument specs and their documentation."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .definitions import DEFINITIONS, ENGINES, described_by, read_by


def option_for(variable: str) -> dict[str, Any]:
    """The argument spec of a module's option that takes the variable's place. `Task` reads the key `variable`."""
    return {"type": "raw", "variable": variable, **({"no_log": True} if DEFINITIONS[variable].secret else {})}


def options_of(engine: str) -> dict[str, dict[str, Any]]:
    """The argument spec of an engine's module."""
    refused = ENGINES[engine].get("refuses", ())
    return {name.removeprefix("job_"): option_for(name) for name in read_by(engine) if name not in refused}


LOGS_OPTIONS = {name: option_for(f"logs_{name}") for name in ("rank", "attempt", "lines", "times", "dest")}


def documentation_of(argument_spec: Mapping[str, Mapping[str, Any]], role: str) -> str:
    """The text of a doc fragment for these options, in that role's words."""
    options = {}
    for option, spec in argument_spec.items():
        definition = described_by(role, spec["variable"])
        otherwise = f", else {definition.default_text}" if definition.default_text else ""
        default = f"Default: the variable C({definition.name}){otherwise}."
        options[option] = {"type": "raw", "description": [definition.doc, default]}
    return json.dumps({"options": options})
