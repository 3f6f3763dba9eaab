"""How training programs print their figures: plain lines, Trainer, Lightning, torchtitan and Megatron. Pure."""

from __future__ import annotations

import re

NEAR = 500
"""How far from a figure the rest of its line may reach."""
# `(?:x|)` is matched faster than `(?:x)?`.
_NUMBER = (
    r"[-+]?(?:(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3}|)|(?i:nan|inf|infinity)(?:\.0)?\b)"
)
_IS = r"""['"]?[ \t:=]{1,8}['"]?"""
# The look-behinds follow the word, since a pattern that starts with plain letters is searched for much faster.
# The rest of the line is passed over, so that of several losses in one line the first counts.
LOSS = (
    r"oss(?:(?<=[^ltdn][ '\"_][Ll]oss)|(?<=[Ll]oss)(?<![a-z]loss)"
    r"(?<!val.loss)(?<!test.loss)(?<!valid.loss)(?<!validation.loss)(?<!final.loss))"
    rf"{_IS}(?P<loss>{_NUMBER})(?:[^\n]{{0,500}}\n|)"
)
EVAL_LOSS = (
    r"al(?<=[Vv]al)(?:(?:id|idation)?.[Ll]oss(?:_epoch)?|idate step: +[0-9]+ +loss"
    rf"|idation loss at iteration [0-9]+(?: on validation set)? \| lm loss value){_IS}(?P<loss>{_NUMBER})"
)
BROKEN_GRADIENT = rf"grad[_ ]norm{_IS}(?P<norm>-?(?i:nan|inf|infinity))\b"

_STEP = re.compile(r"""(?i)(?<![a-z/])(?:step|iter|iteration)['"]?[ \t:=\[]{1,12}([0-9]{1,15})""")
_EPOCH_BAR = re.compile(r"Epoch ([0-9]{1,9})\b[^\n]{0,300}?[| ]([0-9]{1,12})/([0-9]{1,12}) (?:\[[0-9]|[0-9]+:)")
# Trainer's own bar has no title, unlike that of a model being saved.
_BAR = re.compile(r"(?m)^ *[0-9]{1,3}%\|[^|\n]{0,300}\| *([0-9]{1,15})/[0-9]{1,15} \[")
_TRAINERS_LINE = re.compile(r"\{'(?:loss|eval_\w+)': ")
# Trainer's closing mean and its table of final metrics, and torchtitan's validation.
_NOT_TRAINING = re.compile(r"'train_runtime'|^  train_loss +=|validate step:")
_SIGNS = ("train_runtime", "  train_loss  ", "validate step:")
_CLOSING_TABLE = re.compile(r"^  \w+ +=")


def plain_figures(pattern: re.Pattern[str], lines: str) -> list[str] | None:
    """The readings in whole lines, found in a quicker way. None where it takes a look at each match to tell them."""
    if pattern.pattern not in (LOSS, EVAL_LOSS, BROKEN_GRADIENT):
        return None
    if not all(map(lines.__contains__, "gnm" if pattern.pattern == BROKEN_GRADIENT else "os")):
        return []
    if pattern.pattern == LOSS and _has(lines, *_SIGNS, "Epoch "):
        return None
    if pattern.pattern == EVAL_LOSS:
        return None if _has(lines, "v", "V") and pattern.search(lines) else []
    return pattern.findall(lines)


def _has(text: str, *signs: str) -> bool:
    """The search for one character is many times faster than that for several."""
    return any(all(map(text.__contains__, sign)) and sign in text for sign in signs)


def readings(matches: list[re.Match[str]], *, of_training: bool) -> list[re.Match[str]]:
    """Those of the matches in one text that are a new reading."""
    text = matches[0].string if matches else ""
    if of_training and _has(text, *_SIGNS):
        matches = [match for match in matches if not _NOT_TRAINING.search(_before(match))]
    if not of_training:
        matches = [match for match in matches if not _CLOSING_TABLE.match(_before(match))]
    return _without_redraws(matches, of_training=of_training) if "Epoch " in text else matches


def _without_redraws(matches: list[re.Match[str]], *, of_training: bool) -> list[re.Match[str]]:
    """Lightning draws each step first with the figures of the step before, and a validation loss until the next."""
    kept: list[re.Match[str]] = []
    last = None
    for match in matches:
        drawing = _EPOCH_BAR.search(_before(match))
        if drawing and (drawing[2] == "0" or (not of_training and kept and kept[-1][1] == match[1])):
            continue
        if drawing and drawing.groups() == last:
            kept.pop()
        kept.append(match)
        last = drawing and drawing.groups()
    return kept


def step_of(match: re.Match[str], group: int) -> float | None:
    at = max(match.start(group), match.start())
    before, after = _before(match, group), match.string[at : at + 2 * NEAR]
    epoch = _EPOCH_BAR.search(before)
    if epoch:
        return float(int(epoch[1]) * int(epoch[3]) + int(epoch[2]))
    found = _STEP.findall(before)[-1:] or _STEP.findall(after.partition("\n")[0])
    if found or not _TRAINERS_LINE.search(before):
        return float(found[0]) if found else None
    # Trainer prints no step, and then redraws its bars in any order. That of an evaluation is one line further down.
    following = after.partition("\n")[2].partition("{'")[0]
    bars = _BAR.findall(following)[following.startswith("\n\n") :]
    return float(bars[0]) if bars else None


def _before(match: re.Match[str], group: int = 1) -> str:
    """The line up to the figure."""
    text, at = match.string, max(match.start(group), match.start())
    start = max(at - NEAR, 0)
    return text[text.rfind("\n", start, at) + 1 or start : at]
