"""Holds shared memory until the file ~/go appears, and fails if the memory has gone by then."""

import os
import time
from pathlib import Path

memory = Path(f"/dev/shm/outlast-{os.environ['RANK']}")
memory.touch()
while not (Path.home() / "go").exists():
    time.sleep(0.2)
memory.unlink()
