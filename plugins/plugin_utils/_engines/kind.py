"""What the controller needs to know about an engine. Its counterpart on the nodes is in `module_utils/_launchers`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...module_utils._job.settings import Settings
from .._variables.reader import Variables


@dataclass(frozen=True)
class EngineKind:
    example: str
    """The folder under `examples/` that runs when no command is given."""
    example_command: tuple[str, ...]
    complete: Callable[[Settings, Variables], Settings] = lambda settings, _variables: settings
    """Fills in what the engine works out from its own variables."""
    validate: Callable[[Settings], None] = lambda _settings: None
    runs_again: bool = False
    """A benchmark: one that has ended is always run anew."""
