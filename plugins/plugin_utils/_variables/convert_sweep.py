"""The converter of `job_sweep`. It works like those of `convert`."""

from __future__ import annotations

import itertools
import json
import math
import re
from typing import Any

import yaml

from ...module_utils._job.placeholders import NAME
from . import convert, overrides
from .extent import require_bounded_text

MOST_RUNS = 2000
_SHAPE = "names with lists of values, such as {lr: [0.1, 0.01]} or lr=0.1,0.01, or a list of settings"


def sweep(value: Any) -> tuple[dict[str, str], ...]:
    """Each run's values."""
    value = _parsed(value) if isinstance(value, str) else value
    grids = [_grid(each) for each in (value if isinstance(value, list) else [value])]
    count = sum(math.prod(map(len, grid.values())) for grid in grids)
    if not 0 < count <= MOST_RUNS:
        raise ValueError(f"a sweep of 1 to {MOST_RUNS} runs, and this has {count}")
    return tuple(dict(zip(grid, each, strict=True)) for grid in grids for each in itertools.product(*grid.values()))


def _parsed(text: str) -> Any:
    if overrides.is_overrides(text):
        return overrides.parse(convert.verbatim(text), MOST_RUNS)
    try:
        require_bounded_text(text)
        return yaml.load(text, yaml.BaseLoader)  # noqa: S506 - it makes nothing but text, lists and mappings
    except yaml.YAMLError:
        raise ValueError(f"{_SHAPE}: check the brackets and commas") from None


def _grid(given: Any) -> dict[str, list[str]]:
    if not (given and isinstance(given, dict)):
        raise ValueError(_SHAPE)
    grid = {}
    for name, items in given.items():
        if not (isinstance(name, str) and re.fullmatch(NAME, name)):
            rule = "start with a letter or _, and have only letters, digits and _ . / @ -"
            raise ValueError(f"a sweep whose names {rule}, unlike {name!r}")
        grid[name] = [_value(name, item) for item in (items if isinstance(items, list) else [items])]
        if not grid[name]:
            raise ValueError(f"a sweep with at least one value for {name}")
    return grid


def _value(name: str, item: Any) -> str:
    try:
        return json.dumps(item) if isinstance(item, bool | None) else convert.verbatim(item)
    except ValueError as error:
        raise ValueError(f"a sweep in which each value of {name} is {error}") from None
