"""What holds for all tests."""

import subprocess

import pytest
from hypothesis import settings

# Property tests draw the same examples on every run, so a failure can always be repeated.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _quick_subprocesses(monkeypatch):
    """The keeper's loop turns vfork off as it is imported, and a whole fork of pytest costs more than most commands."""
    monkeypatch.setattr(subprocess, "_USE_VFORK", True, raising=False)
