from pathlib import Path

import pytest

from tests.guest.machine import Guest


@pytest.fixture(scope="session")
def guest():
    """The guest that is up, or else one for this run alone. What is in `programs` is in its /opt/programs."""
    machine = Guest()
    was_up = machine.ssh("true").returncode == 0
    try:
        if not was_up:
            machine.up()
        for program in filter(Path.is_file, Path(__file__).with_name("programs").iterdir()):
            machine.write(f"/opt/programs/{program.name}", program.read_text())
        yield machine
    finally:
        if not was_up:
            machine.down()
