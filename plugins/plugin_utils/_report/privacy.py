"""A report gets passed around, so it hides more than a log does."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...module_utils._job.masking import MASK, Masker
from ...module_utils._job.settings import Settings
from ...module_utils._job.terminal import printable

# The word ends the name: HF_TOKEN and --api-key hold secrets, and MAX_TOKENS and --token-budget do not.
_NAME = r"(?<![a-z])(?:token|secret|passw(?:or)?d|(?:api|access|secret|private)[-_]?key)"
_ASSIGNMENT = re.compile(rf"""(?i)({_NAME}=|(?<!\S)--[\w-]{{0,40}}?{_NAME} )("[^"\n]*"|'[^'\n]*'|[^\s'"]+)""")
_IN_ADDRESS = re.compile(r"(://[^\s/:@]{1,200}:)[^\s/@]{1,500}(?=@)")
_SECRET_VARIABLE = re.compile(rf"(?i){_NAME}$")


class Redactor:
    def __init__(self, secrets: Iterable[str], settings: Iterable[Settings]) -> None:
        layers = (layer for each in settings for layer in (each.env, each.options.get("job_cluster_env", {})))
        misplaced = {text for layer in layers for name, text in layer.items() if _SECRET_VARIABLE.search(name)}
        self._masker = Masker({*secrets, *misplaced})

    def __call__(self, text: str) -> str:
        text = (self._masker.feed(printable(text).encode()) + self._masker.finish()).decode(errors="replace")
        for pattern in (_ASSIGNMENT, _IN_ADDRESS):
            text = pattern.sub(rf"\g<1>{MASK.decode()}", text)
        return text
