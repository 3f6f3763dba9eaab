"""A report gets passed around, so it hides more than a log does."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...module_utils._job import credentials
from ...module_utils._job.masking import MASK, Masker
from ...module_utils._job.settings import Settings
from ...module_utils._job.terminal import printable

_LITERAL = re.compile(r"""(?<![\w-])([\w-]{1,80})["']?\]?\s*[:=]\s*["']?([^\s"'(),;]{8,})(?![^\s"',;)])""")


def without_literals(line: str) -> str:
    """For a line of code, where a credential may be written as `token = "..."` or `token: ...`."""
    return _LITERAL.sub(
        lambda it: it[0].replace(it[2], MASK.decode()) if credentials.is_credential(it[1], it[2]) else it[0], line
    )


class Redactor:
    def __init__(self, secrets: Iterable[str], settings: Iterable[Settings]) -> None:
        """The records of releases up to 0.2.0 may have credentials among their settings."""
        layers = (layer for each in settings for layer in (each.env, each.options.get("job_cluster_env", {})))
        self._masker = Masker(
            {*secrets, *(text for layer in layers for text in credentials.written_in(layer).values())}
        )

    def __call__(self, text: str) -> str:
        masked = self._masker.feed(printable(text).encode()) + self._masker.finish()
        return credentials.hidden(masked.decode(errors="replace"))
