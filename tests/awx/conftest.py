import pytest

from tests.awx.running import loaded_awx


@pytest.fixture(scope="session")
def awx(tmp_path_factory):
    with loaded_awx(tmp_path_factory.mktemp("awx")) as loaded:
        yield loaded
