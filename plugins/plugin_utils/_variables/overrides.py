"""The text of a sweep in the syntax of Hydra's overrides: `optim.lr=0.1,0.01 dims=[1,2],[3,4] seed=range(3)`.

Its functions raise ValueError as the converters do.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from decimal import Decimal, localcontext

_DIGITS = 300
"""Enough for a start and a step that each have up to 100 before or after the point."""
_QUOTED = r"""'(?:\\.|[^\\'])*'|"(?:\\.|[^\\"])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|\\.|.", re.DOTALL)
_CLOSER = {"[": "]", "{": "}", "(": ")"}
_CALL = re.compile(r"(choice|range|glob|interval|sort|shuffle|tag|int|float|str|bool)\((.*)\)", re.DOTALL)


def is_overrides(text: str) -> bool:
    return bool(re.match(r"""\s*["']?[^\s=:\[{]+=""", text))


def parse(text: str, most: int) -> dict[str, list[str]]:
    """Each name's values. No range may have more than `most`."""
    grid: dict[str, list[str]] = {}
    for word in filter(None, _split(text, " \t\r\n")):
        written, sign, values = (word[1:-1] if re.fullmatch(_QUOTED, word) else word).partition("=")
        name = written.lstrip("+")  # Hydra's mark for a new key belongs in the command
        if not sign:
            raise ValueError(f"words like lr=0.1,0.01, with no space beside a comma, and {word!r} has no =")
        if name in grid:
            raise ValueError(f"a sweep that names {name} once")
        grid[name] = [value for item in _split(values, ",") for value in _values(item, most)]
    return grid


def _split(text: str, separators: str) -> Iterator[str]:
    """At the separators that are outside quotes and brackets."""
    closers: list[str] = []
    start = 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in _CLOSER:
            closers.append(_CLOSER[token])
        elif closers[-1:] == [token]:
            closers.pop()
        elif token in ("'", '"', *_CLOSER.values()):
            raise ValueError(f"a sweep whose quotes and brackets come in pairs, and a {token} has none")
        elif token in separators and not closers:
            yield text[start : match.start()]
            start = match.end()
    if closers:
        raise ValueError(f"a sweep whose quotes and brackets come in pairs, and a {closers[-1]} is missing")
    yield text[start:]


def _values(item: str, most: int) -> list[str]:
    call = _CALL.fullmatch(item)
    if not call:
        return [_unquoted(item)]
    arguments = [_stripped(each) for each in _split(call[2], ",")]
    if call[1] not in ("choice", "range"):
        raise ValueError(f"a sweep of values, choice() and range(), without {call[1]}(): list the values, or quote it")
    with localcontext(prec=_DIGITS):
        return list(map(_unquoted, arguments)) if call[1] == "choice" else _range(arguments, most)


def _stripped(item: str) -> str:
    """An escaped space stays."""
    tokens = _TOKEN.findall(item.lstrip())
    while tokens and tokens[-1].isspace():
        tokens.pop()
    return "".join(tokens)


def _unquoted(item: str) -> str:
    """A list or a mapping keeps its inner quotes, since the program parses it."""
    if item.startswith(("[", "{")):
        return item

    def plain(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] in "'\"":
            # As in Hydra, backslashes escape only before a quote, the closing one included.
            return re.sub(rf"\\+(?={token[0]})", lambda run: run[0][: len(run[0]) // 2], token[1:])[:-1]
        return token[1] if token[1:] and token[1] in "\\,=: ()[]{}'\"" else token

    return _TOKEN.sub(plain, item)


def _range(arguments: list[str], most: int) -> list[str]:
    """In decimals, so that a step of 0.1 gives 0.3 and not 0.30000000000000004."""
    given = {"start": "0", "step": "1"}
    order = ("stop",) if len(arguments) == 1 else ("start", "stop", "step")
    try:
        for place, argument in enumerate(arguments):
            key, sign, number = argument.rpartition("=")
            given[key.strip() if sign else order[place]] = number
        start, step, stop = (Decimal(given.pop(key)) for key in ("start", "step", "stop"))
        is_sane = all(abs(number.adjusted()) < 100 for number in (start, step))
        count = is_sane * math.ceil(min((stop - start) / step, Decimal(most + 1)))
    except (ArithmeticError, LookupError):
        count = 0
    if given or not 0 < count <= most:
        raise ValueError(f"a sweep in which range(START, STOP, STEP) has 1 to {most} numbers")
    return [f"{start + number * step:f}" for number in range(count)]
