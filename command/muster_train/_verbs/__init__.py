"""The verbs, with their arguments and help. Importing a file adds its verbs to `muster`."""

from . import ending, entering, results, starting, watching
from .base import muster

__all__ = ["ending", "entering", "muster", "results", "starting", "watching"]
