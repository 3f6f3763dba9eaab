"""How training programs print their figures: plain lines, Trainer, Lightning, torchtitan and Megatron. Pure."""

from __future__ import annotations

import re

NEAR = 500
"""How far from a figure the rest of its line may reach."""
_NUMBER = (
    r"[-+]?(?:(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?|(?i:nan|inf|infinity)(?:\.0)?\b)"
)
_IS = r"""['"]?[ \t:=]{1,8}['"]?"""
# The look-behinds follow the word, since a pattern that starts with plain letters is searched for much faster.
# The rest of the line is passed over, so that of several losses in one line the first counts.
LOSS = (
    r"[Ll]oss(?<![a-z]loss)(?<!val.loss)(?<!test.loss)(?<!valid.loss)(?<!validation.loss)(?<!final.loss)"
    rf"{_IS}(?P<loss>{_NUMBER})(?:[^\n]{{0,500}}\n)?"
)
EVAL_LOSS = (
    r"[Vv]al(?:(?:id|idation)?.[Ll]oss(?:_epoch)?|idate step: +[0-9]+ +loss"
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
_CLOSING_TABLE = re.compile(r"^  \w+ +=")


def readings(matches: list[re.Match[str]], *, of_training: bool) -> list[re.Match[str]]:
    """Those of the matches in one text that are a new reading."""
    text = matches[0].string if matches else ""
    if of_training and any(sign in text for sign in ("train_runtime", "  train_loss  ", "validate step:")):
        matches = [match for match in matches if not _NOT_TRAINING.search(_around(match)[0])]
    if not of_training:
        matches = [match for match in matches if not _CLOSING_TABLE.match(_around(match)[0])]
    return _without_redraws(matches, of_training=of_training) if "Epoch " in text else matches


def _without_redraws(matches: list[re.Match[str]], *, of_training: bool) -> list[re.Match[str]]:
    """Lightning draws each step first with the figures of the step before, and a validation loss until the next."""
    kept: list[re.Match[str]] = []
    last = None
    for match in matches:
        drawing = _EPOCH_BAR.search(_around(match)[0])
        if drawing and (drawing[2] == "0" or (not of_training and kept and kept[-1][1] == match[1])):
            continue
        if drawing and drawing.groups() == last:
            kept.pop()
        kept.append(match)
        last = drawing and drawing.groups()
    return kept


def step_of(match: re.Match[str], group: int) -> float | None:
    before, after = _around(match, group)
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


def _around(match: re.Match[str], group: int = 1) -> tuple[str, str]:
    """The line up to the figure, and some text from there on."""
    at = max(match.start(group), match.start())
    return match.string[max(at - NEAR, 0) : at].rpartition("\n")[2], match.string[at : at + 2 * NEAR]
