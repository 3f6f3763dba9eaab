"""Which values are credentials by their name or their form, although the user has not marked them as secrets. Pure."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from .masking import MASK, mask

# The mark ends the name: HF_TOKEN and --api-key hold credentials, and MAX_TOKENS and HF_TOKEN_PATH do not.
_OF_A_TOKENIZER = "bos|eos|eod|pad|unk|sep|cls|mask|stop|start|end|special|image|per|max"
_KINDS_OF_KEY = "api|access|secret|private|auth|account|license|app|subscription|signing|encryption|openai|wandb"
_MARK = (
    rf"(?:(?:auth|access|api)?token|secret|passw(?:or)?d|passphrase|pat|credentials?|(?:{_KINDS_OF_KEY})[-_]?key"
    r"|access[-_]key[-_]id|connection[-_]string|webhook(?:[-_]url)?)(?:[-_](?:[0-9]+|read|write|ro|rw|prod|dev))?"
)
_NAME = re.compile(rf"(?i)(?:.*[-_.]|PG|(?-i:.*[a-z](?=[A-Z])))?{_MARK}")
_NOT_ONE = re.compile(rf"(?i)(?:.*[-_.])?(?:{_OF_A_TOKENIZER})[-_]token")
_NO_SECRET = re.compile(r"(?i)|[01]|true|false|yes|no|on|off|none|~?/[\w./-]*\.(?:json|pem|txt|ya?ml)|\*+")
_IN_ADDRESS = re.compile(r"(://[^\s/:@]{0,200}:)([^\s/@]{1,500})(?=@[^{])")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])(?:([\w.-]{1,80})=|(--[\w.-]{1,80}) (?!-))""")
_VALUE = re.compile(r""""[^"\n]*"|'[^'\n]*'|[^\s'"]+""")
_SHORTEST_FOUND = 8
"""A shorter value in a node's own environment is more likely a word that the log has for other reasons."""


def is_credential(name: str, value: str) -> bool:
    return _is_marked(name, value) or bool(_IN_ADDRESS.search(value))


def _is_marked(name: str, value: str) -> bool:
    return bool(_NAME.fullmatch(name) and not _NOT_ONE.fullmatch(name) and not _NO_SECRET.fullmatch(value))


def written_in(environ: Mapping[str, str]) -> dict[str, str]:
    """The credentials among variables that the user has given. A value with a placeholder only refers to one."""
    return {name: value for name, value in environ.items() if is_credential(name, value) and "@{" not in value}


def to_mask(secrets: Mapping[str, str], environ: Mapping[str, str]) -> list[str]:
    """A job's secrets, and the credentials that its node's own environment or `job_setup` has."""
    found = [value for name, value in environ.items() if is_credential(name, value) and len(value) >= _SHORTEST_FOUND]
    values = [*secrets.values(), *found]
    return [*values, *(match[2] for value in values for match in _IN_ADDRESS.finditer(value))]


def hidden(text: str) -> str:
    """The text with a mask for each credential in `NAME=value`, in `--name value` and in an address."""
    pieces, done = [], 0
    for named in _ASSIGNMENT.finditer(text):
        value = _VALUE.match(text, named.end())
        if value and named.start() >= done and _is_marked(named[1] or named[2], value[0]):
            pieces += [text[done : value.start()], MASK.decode()]
            done = value.end()
    return _IN_ADDRESS.sub(rf"\g<1>{MASK.decode()}", "".join([*pieces, text[done:]]))


def hidden_words(words: Sequence[str]) -> list[str]:
    """The same for the words of a command."""
    return [
        MASK.decode()
        if before.startswith("--") and not word.startswith("-") and _is_marked(before, word)
        else hidden(word)
        for before, word in zip(("", *words), words)
    ]


def masked_words(words: Sequence[str], environ: Mapping[str, str]) -> tuple[str, ...]:
    """For a record: a placeholder may have put a credential of the node's environment into the command."""
    found = to_mask({}, environ)
    return tuple(mask(word, found) if found else word for word in words)
