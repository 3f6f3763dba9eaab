import os
from functools import partial

import pytest

from ansible_collections.muster.train.plugins.module_utils._prepare import pycache
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, StepError


def cache(check=False, path="~/cache", state="present", **machine):
    return pycache.apply(Machine(check, **machine), {"path": path, "state": state})


def test_the_folder_is_made_private_and_removed_with_its_bytecode(top, put, converge):
    converge(cache)
    assert (top / "home/cache").stat().st_mode & 0o777 == 0o700
    put("home/cache/opt/a.cpython-311.pyc")
    put("home/cache/opt/b.cpython-311.pyc.1404")
    converge(partial(cache, state="absent"))
    assert not (top / "home/cache").exists()


@pytest.mark.parametrize("path", ["~/a b", "a b", "@{HOME}/a b", "~/x/../a b/"])
def test_a_path_is_read_as_a_launch_reads_it(top, path):
    assert cache(path=path).facts["path"] == str(top / "home/a b")


def test_an_unset_placeholder_is_an_error():
    with pytest.raises(StepError, match=r"pycache_dir uses @\{NONE_SUCH\}"):
        cache(check=True, path="/@{NONE_SUCH}")


@pytest.mark.parametrize("state", ["present", "absent"])
def test_a_folder_with_other_files_is_left_alone(put, state):
    model = put("home/cache/run/model.pt")
    model.parents[1].chmod(0o755)
    with pytest.raises(StepError, match=r"model\.pt is not bytecode"):
        cache(state=state)
    assert model.exists()


@pytest.mark.parametrize("state", ["present", "absent"])
def test_a_link_and_another_users_folder_are_refused(top, state):
    cache(path="~/real")
    (top / "home/cache").symlink_to("real")
    with pytest.raises(StepError, match="is a link"):
        cache(state=state)
    with pytest.raises(StepError, match="not to you"):
        cache(path="~/real", state=state, uid=os.geteuid() + 1)


def test_a_folder_that_others_can_write_to_is_refused(top):
    cache()
    (top / "home/cache").chmod(0o777)
    with pytest.raises(StepError, match="Others can write"):
        cache()
