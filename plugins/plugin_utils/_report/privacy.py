"""A report gets passed around, so it hides more than a log does."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._job import credentials
from ...module_utils._job.masking import Masker
from ...module_utils._job.settings import Settings
from ...module_utils._job.terminal import printable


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
