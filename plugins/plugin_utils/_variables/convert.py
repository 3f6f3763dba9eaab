"""From a variable as people write it (YAML, `-e k=v`, a survey's text) to the value that it means.

Each converter raises ValueError with the words that complete "it must be ...".
"""

from __future__ import annotations

import contextlib
import json
import math
import re
import shlex
from collections.abc import Callable
from enum import StrEnum
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._job.image import Mount
from ...module_utils._job.profiles import PROFILES
from ...module_utils._node import limits

Converter = Callable[[Any], Any]

# Linux refuses a longer argument or variable (MAX_ARG_STRLEN, less room for the name).
LONGEST_WORD = 128_000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def verbatim(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError("text, and not a boolean: quote it, or add Jinja's string filter")
    if not isinstance(value, (str, int, float)):
        raise ValueError("text: put each value in quotes")
    word = str(value)
    if "\0" in word or len(word.encode(errors="replace")) > LONGEST_WORD:
        raise ValueError(f"text without a NUL, and of {LONGEST_WORD} bytes at most: put larger data in a file")
    return word


def text(value: Any) -> str:
    return verbatim(value).strip()


def keyword(value: Any) -> str:
    """One of our own words, in whatever case it was typed."""
    return str(value).strip().lower()


def job_name(value: Any) -> str:
    if not _NAME.fullmatch(text(value)):
        raise ValueError("letters, digits, '.', '_' or '-', starting with a letter or digit, and 64 at most")
    return text(value)


def launch(value: Any) -> str:
    name, sign, number = text(value).partition(":")
    if sign and not re.fullmatch("[1-9][0-9]{0,8}", number):
        raise ValueError("a job's name, or NAME:N with the number of a launch, from 1")
    return job_name(name) + sign + number


def module_name(value: Any) -> str:
    if not all(part.isidentifier() for part in text(value).split(".")):
        raise ValueError("names of Python modules as an import has them, such as torch or torch.distributed.fsdp")
    return text(value)


def flag(value: Any) -> bool:
    try:
        return bool(boolean(value.strip() if isinstance(value, str) else value))
    except TypeError:
        raise ValueError("true or false") from None


def flag_or(value: Any, *words: str) -> bool | str:
    if isinstance(value, str) and keyword(value).replace("-", "_") in words:
        return keyword(value).replace("-", "_")
    try:
        return flag(value)
    except ValueError:
        raise ValueError(f"true, false or {' or '.join(words)}") from None


def whole(value: Any, least: int = 0, most: int = 1_000_000) -> int:
    digits = re.fullmatch(r"([-+]?[0-9]{1,18})(\.0*)?", str(value).strip().replace("_", ""))
    if not digits or not least <= int(digits[1]) <= most:
        raise ValueError(f"a whole number from {least} to {most}")
    return int(digits[1])


def seconds(value: Any, least: float = 0) -> float:
    written = keyword(value)
    unit = _SECONDS_IN.get(written[-1:])
    with contextlib.suppress(ValueError):
        parts = [written[:-1]] if unit else written.split(":", 2)
        number = sum(float(part) * 60**place for place, part in enumerate(reversed(parts))) * (unit or 1)
        if math.isfinite(number) and number >= least:
            return number
    raise ValueError(f"{least:g} or more seconds, as a number or like 90s, 15m, 2h or 1:30:00")


def size(value: Any) -> int:
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", str(value).strip().upper().replace("_", ""))
    if not match:
        raise ValueError("a number of bytes, or like 500M or 50G")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


def choice(value: Any, *choices: str) -> str:
    if keyword(value) not in choices:
        raise ValueError(f"one of {', '.join(choices)}")
    return keyword(value)


def profile(value: Any) -> str:
    return choice(value, *PROFILES)


def _from_json(value: Any, kind: type) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(value, parse_float=str)  # so that 0.10 and 3e-4 stay as written
            if isinstance(parsed, kind):
                return parsed
    return value


def _split(value: Any) -> list[str]:
    line = verbatim(value).replace("\r\n", "\n").replace("\\\n", "")
    if re.match(r"""\s*[\[{]\s*["']""", line):
        raise ValueError("valid JSON, or words without brackets: check the quotes and commas")
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("words as a shell would split them, but a quote is not closed") from None


def words(value: Any) -> tuple[str, ...]:
    value = _from_json(value, list)
    return tuple(map(verbatim, value if isinstance(value, list) else _split(value)))


def items(value: Any) -> list[Any]:
    """A list, or its items with commas or spaces between them."""
    value = _from_json(value, list)
    return value if isinstance(value, list) else verbatim(value).replace(",", " ").split()


def host_patterns(value: Any) -> tuple[str, ...]:
    return tuple(map(str, _as_list(_from_json(value, list))))


def lines(value: Any) -> tuple[str, ...]:
    value = _from_json(value, list)
    return tuple(verbatim(line).replace("\r\n", "\n").rstrip("\r") for line in _as_list(value))


def pattern(value: Any) -> str:
    try:
        if re.compile(verbatim(value)).search(""):
            raise ValueError("a pattern that does not match every line")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"a Python regular expression ({error}); write \\( for a literal (") from None
    return verbatim(value)


def patterns(value: Any) -> tuple[str, ...]:
    return tuple(map(pattern, _as_list(_from_json(value, list))))


def number_pattern(value: Any) -> str:
    from ...module_utils._node.curve import value_group  # noqa: PLC0415 - a launch does not pay for compiling it

    if not value_group(re.compile(pattern(value))):
        raise ValueError("a pattern with a group around the number, such as acc=(?P<accuracy>[0-9.]+)")
    return pattern(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def mapping(value: Any) -> dict[str, Any]:
    value = _from_json(value, dict)
    if isinstance(value, dict):
        return {str(name): item for name, item in value.items()}
    pairs = [word.partition("=") for word in words(value)]
    if not all(sign for _name, sign, _item in pairs):
        raise ValueError("a mapping, JSON text, or NAME=value words")
    return {name: item for name, _sign, item in pairs}


def environment(value: Any) -> dict[str, str]:
    variables = {}
    for name, item in mapping(value).items():
        if not _VARIABLE_NAME.fullmatch(name):
            raise ValueError("a mapping whose names are letters, digits and underscores")
        try:
            variables[name] = "" if item is None else verbatim(item)
        except ValueError as error:
            raise ValueError(f"a mapping in which {name} is {error}") from None
    return variables


def ulimits(value: Any) -> dict[str, str]:
    given = {
        keyword(name): keyword(text(item)).replace("-1", limits.UNLIMITED) for name, item in mapping(value).items()
    }
    one = f"([0-9]{{1,18}}|{limits.UNLIMITED}|{limits.HIGHEST})"
    for name, item in given.items():
        if name not in limits.NAMES:
            raise ValueError(f"a mapping with names among {', '.join(limits.NAMES)}")
        if not re.fullmatch(f"{one}(:{one})?", item):
            raise ValueError(f"a mapping in which {name} is a number, unlimited, max, or two of these as SOFT:HARD")
    return given


def procs(value: Any) -> int | None:
    if keyword(value) == "auto":
        return None
    try:
        return whole(value, 1, 1024)
    except ValueError as error:
        raise ValueError(f"auto, or {error}") from None


def gpus(value: Any) -> tuple[str, ...] | None:
    devices = tuple(map(text, items(value)))
    whole_set = keyword(",".join(devices))
    if whole_set in ("all", "none"):
        return None if whole_set == "all" else ()
    if not all(re.fullmatch(r"[0-9]+|(GPU|MIG)-[\w/-]+", name) for name in devices) or len({*devices}) < len(devices):
        raise ValueError("all, none, or a list of different GPU indexes or UUIDs")
    return devices


def paths(value: Any) -> tuple[str, ...]:
    """Text is split at commas and line ends alone, since a path may have spaces."""
    is_list = isinstance(value, list) or text(value).startswith("[")
    written = words(value) if is_list else re.split(r"[,\n]", text(value))
    return tuple(filter(None, map(str.strip, written)))


def mounts(value: Any) -> tuple[str, ...]:
    texts = paths(value)
    for each in texts:
        Mount.parse(each)
    return texts


def image(value: Any) -> str:
    if text(value).startswith("-") or not text(value).isprintable():
        raise ValueError("the name, path or URI of an image")
    return text(value)


def mountable(value: Any) -> str:
    if ":" in text(value) or not text(value).isprintable():
        raise ValueError("a path on the nodes, without a colon")
    return text(value)


class Transport(StrEnum):
    AUTO = "auto"
    TCP = "tcp"
    TCP_TUNED = "tcp_tuned"


def transports(value: Any) -> tuple[str, ...]:
    names = tuple(choice(name, *Transport) for name in items(value))
    if not names or len({*names}) < len(names):
        raise ValueError(f"one or more of {', '.join(Transport)}, each once")
    return names


def environment_by_transport(value: Any) -> dict[str, dict[str, str]]:
    given = {keyword(name): env for name, env in mapping(value).items()}
    if not set(given) <= set(Transport):
        raise ValueError(f"a mapping whose keys are among {', '.join(Transport)}")
    return {name: environment(env) for name, env in given.items()}
