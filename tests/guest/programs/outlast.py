"""Holds shared memory until the file ~/go appears, and fails if the memory has gone by then."""

import time
from pathlib import Path

memory = Path("/dev/shm/outlast")
memory.touch()
while not (Path.home() / "go").exists():
    time.sleep(0.2)
memory.unlink()
