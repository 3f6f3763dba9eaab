import pytest

from tests.guest.machine import Guest


@pytest.fixture(scope="session")
def guest():
    """The guest that is up, or else one for this run alone."""
    machine = Guest()
    if machine.ssh("true").returncode == 0:
        yield machine
        return
    try:
        machine.up()
        yield machine
    finally:
        machine.down()
