"""The converters of the `sbatch_` and `folds_` variables. They work like those of `convert`."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._backends.slurm import request
from . import convert

MOST_FOLDS = 500

_FOLD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_RANGE = re.compile(r"([0-9]{1,9})(?:-|\.\.)([0-9]{1,9})")


def line(value: Any) -> str:
    if re.search(r"[\x00-\x1f\x7f]", convert.text(value)):
        raise ValueError("one line of text")
    return convert.text(value)


def time_limit(value: Any) -> str:
    if isinstance(value, int) and value >= 60:  # computed, or from AWX, so its spelling is not known
        raise ValueError('in quotes, like "90" or "12:00:00": this number may be minutes, or a time that YAML has read')
    request.parse_time(line(value))
    return line(value)


def warning_signal(value: Any) -> str:
    request.parse_signal(line(value))
    return line(value)


def node_list(value: Any) -> str | None:
    return ",".join(map(line, value)) or None if isinstance(value, list) else line(value)


def exclusive(value: Any) -> bool | str:
    if convert.keyword(value) in ("user", "mcs", "topo"):
        return convert.keyword(value)
    try:
        return convert.flag(value)
    except ValueError:
        raise ValueError("true, false, user, mcs or topo") from None


def dependency(value: Any) -> str:
    if not re.fullmatch(r"[\w:+,?]+", line(value)):
        raise ValueError("a dependency as sbatch takes it, like afterok:123")
    return line(value)


def slurm_options(value: Any) -> tuple[str, ...]:
    """A word that is no option's value would be taken for the script, or start a heterogeneous job."""
    words = convert.words(value)
    for before, word in zip(("", *words), words, strict=False):
        line(f"[{word}]")
        is_value = before.startswith("-") and "=" not in before and word.lower() not in ("hetjob", "packjob", ":")
        if not (is_value or re.match(r"--?[A-Za-z]", word)):
            raise ValueError(f"options like --mem=0 or -C a100, but {word!r} belongs to none")
    return words


def folds(value: Any) -> tuple[str, ...]:
    names: list[str] = []
    for word in map(convert.text, convert.items(value)):
        span = _RANGE.fullmatch(word)
        if span:
            numbers = range(int(span[1]), int(span[2]) + 1)
            width = len(span[1]) if span[1].startswith("0") else 0
            names += [str(number).zfill(width) for number in numbers[: MOST_FOLDS + 1]] or [""]
        else:
            names.append(word)
    if not 0 < len(names) <= MOST_FOLDS or len(set(names)) < len(names) or not all(map(_FOLD.fullmatch, names)):
        raise ValueError(f"1 to {MOST_FOLDS} different names of letters, digits, '.', '_' or '-', or ranges like 0-9")
    return tuple(names)
