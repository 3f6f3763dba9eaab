import subprocess
from functools import partial

import pytest

from ansible_collections.muster.train.plugins.module_utils._prepare import binder
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, StepError


def deploy(check=False, content="#!/bin/sh\necho one\n", state="present"):
    return binder.apply(Machine(check), {"path": "~/bin/binder.sh", "content": content, "state": state})


def test_the_script_is_deployed_replaced_and_removed(converge, files):
    converge(deploy)
    script = converge(partial(deploy, content="#!/bin/sh\necho two\n")).facts["path"]
    assert subprocess.check_output([script]) == b"two\n"
    converge(partial(deploy, state="absent"))
    assert not files()


def test_the_users_own_file_is_neither_replaced_nor_removed(put, files):
    put("home/bin/binder.sh", "mine")
    with pytest.raises(StepError, match="was not deployed by this role"):
        deploy()
    assert not deploy(state="absent").changed
    assert files() == {"home/bin/binder.sh": b"mine"}


@pytest.mark.usefixtures("top")
def test_a_script_that_could_not_run_is_refused():
    with pytest.raises(StepError, match="does not start with #!"):
        deploy(content="echo one\n")
