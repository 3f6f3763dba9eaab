"""The collection's messages speak of playbooks and variables. The command's user types verbs and flags."""

from __future__ import annotations

import re
from collections.abc import Callable

_PHRASES = (
    (r"(?:[Tt]he )?\b(heal|stop|status|slurm|ls|nodes) playbook", r"muster \1"),
    (r"muster slurm\b", "--engine slurm"),
    (r"Run status without job_name to list the jobs", "muster ps --all lists the jobs"),
)
_VARIABLE = re.compile(
    r"(?:\b([Ss]et) )?(?<![\w/.=@{$-])(?<!Did you mean )(?<!-e )([a-z]+_\w+)(?:=(true|false)\b)?(?![\w/-]|\.\w)"
)
_USERS_TEXT = re.compile(
    r"""(
        ^[ ]{4}(?!\w+(?:[ ]\w+)?:[ ].*(?:[ ]->[ ]|changed$)).*    # a cause's detail, unless it compares settings
        | ^\S.*\S[ ]{2}.*    # a row of a table
        | (?<=^Command:).* | (?<=^Changed:).* | (?<=^In[ ]its[ ]working[ ]folder:).*
        | (?:exited[ ]with[ ]\d+:|killed[ ]by[ ]\w+:|rank[ ]\d+[ ]raised|(?<=_patterns):)[ ].*    # a rank's words
        | (?<!\w)'[^'\n]*'(?!\w) | "[^"\n]*"
    )""",
    re.MULTILINE | re.VERBOSE,
)


def reworded(text: str, spelling_of: Callable[[str], str], remedy: str = "") -> str:
    """`spelling_of` gives the user's word for a variable. `remedy` is ours, though it follows a rank's words."""

    def as_typed(found: re.Match[str]) -> str:
        verb, name, value = found.groups()
        word = spelling_of(name)
        if word == name:
            return found[0]
        verb = {"Set": "Add", "set": "add"}[verb] if verb and value else verb
        return f"{verb or ''} {f'--no-{word[2:]}' if value == 'false' else word}".lstrip()

    def as_the_command(ours: str) -> str:
        for pattern, words in _PHRASES:
            ours = re.sub(pattern, words, ours)
        return _VARIABLE.sub(as_typed, ours)

    pieces = _USERS_TEXT.split(text.replace(remedy, as_the_command(remedy)) if remedy else text)
    return "".join(piece if at % 2 else as_the_command(piece) for at, piece in enumerate(pieces))
