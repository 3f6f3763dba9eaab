"""What the name of a file or folder says about a checkpoint. Pure."""

from __future__ import annotations

import posixpath
import re

_FLAGS = re.IGNORECASE
STATE = re.compile(r".*\.(pt|pth|pth\.tar|ckpt|bin|safetensors|pkl|distcp|metadata)", _FLAGS)
"""A file that may hold weights or other state."""
HAS_FORMAT = re.compile(rf"{STATE.pattern}|.*\.(json|npz|zip)", _FLAGS)
"""A file whose content may show that it is cut short."""
TORCH_FILE = re.compile(r".*\.(pt|pth|pth\.tar|ckpt)", _FLAGS)
NUMBERED = re.compile(r"(?:checkpoint|ckpt|chkpt|snapshot|save|steps?|iter(?:ation)?|epoch)[-_=]?[0-9]+", _FLAGS)
"""Each save has a name of its own."""
_SAVE_FOLDER = re.compile(
    rf"(?:checkpoint|ckpt|chkpt).*|(?:(?:global|model|state|{NUMBERED.pattern})[-_.=,]?)+|.*\.ckpt", _FLAGS
)
TELLING = re.compile(rf"checkpoint|ckpt|chkpt|snapshot|resume|(?<![a-z])(?:last|latest)|{NUMBERED.pattern}", _FLAGS)
LATEST = re.compile(r"(?:last|latest)(?![a-z])", _FLAGS)
BEST = re.compile(r"(?<![a-z])best(?![a-z])", _FLAGS)
ROLE = re.compile(
    r"(?<![a-z])(?:model|weights|opt(?:im(?:izer)?)?|sched(?:uler)?|scaler|ema|rng|state)s?(?![a-z])", _FLAGS
)
"""The files of one save differ in such a word."""
OF_A_SAVE = re.compile(
    r"(pytorch_)?(model|optimizer|scheduler|scaler|sampler|dl_state_dict|custom_checkpoint|meta|rng_state)"
    r"([-_](fsdp|of|(rank)?[0-9]+))*(\.\w+)*"
)
"""What the frameworks write at each save, besides their shards."""
RANDOM_STATE = re.compile(r"(.*/)?(rng_state(_[0-9]+)?\.pth|random_states_[0-9]+\.pkl)")
"""`Trainer` and Accelerate resume without it, though not to the same result."""
OF_A_RANK = re.compile(r"rng_state_[0-9]|(?!mp_rank).*(?<![a-z])rank[-_=]?[0-9]", _FLAGS)
"""Every rank writes such a file. DeepSpeed's `mp_rank` counts only the model's slices."""
DRAFT = re.compile(r"(?<![a-z])(?:tmp|temp|partial|incomplete)(?![a-z])|^\.tmp", _FLAGS)
"""It gets its real name once it is written."""
_RANK = re.compile(r"(?<![a-z])(?:rank|shard|node)[-_=]?[0-9]+(?:[-_]of[-_][0-9]+)?", _FLAGS)
_STEP = re.compile(r"(?:(?:steps?|iter(?:ation)?)[-_=]?|checkpoint-)([0-9]{1,15})(?![0-9])", _FLAGS)
_EPOCH = re.compile(r"epoch[-_=]?([0-9]{1,15})(?![0-9])", _FLAGS)
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def key_of(name: str) -> str:
    """The same for the files of one save, such as `model_5.pt` and `optim_5_rank1.pt`."""
    folder, base = posixpath.split(name)
    stem = re.sub(r"(\.pth)?\.[A-Za-z]\w*$", "", base)
    return posixpath.join(folder, "*" + re.sub(r"[-_.]+", "-", ROLE.sub("", _RANK.sub("", stem))).strip("-"))


def series_of(name: str) -> str:
    """The same for all saves of one kind."""
    return _NUMBER.sub("#", name)


def numbers_in(name: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(name)]


def step_in(name: str) -> int | None:
    return _number(_STEP, name)


def epoch_in(name: str) -> int | None:
    return _number(_EPOCH, name)


def _number(pattern: re.Pattern[str], name: str) -> int | None:
    found = pattern.search(posixpath.basename(name))
    return int(found[1]) if found else None


def is_save_folder(name: str) -> bool:
    """Like `step_100`, and unlike `gpt2-steps100-lr3`, which is named after the settings of a whole run."""
    base = posixpath.basename(name)
    return bool(_SAVE_FOLDER.fullmatch(base)) and (is_numbered(base) or base.endswith(".ckpt"))


def is_numbered(name: str) -> bool:
    base = posixpath.basename(name)
    return bool(NUMBERED.search(base)) or base.isdecimal()


def without_rank(name: str) -> str:
    return _RANK.sub("", name)


def is_plain(name: str) -> bool:
    """Whether it stays below the folder that it is joined to."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))
