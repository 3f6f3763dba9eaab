"""The decisions around a build, which a stand-in makes quick. tests/lab/test_prepare.py runs the real venv and pip."""

import shutil
import subprocess
from functools import partial

import pytest
from ansible.module_utils.common.validation import check_type_str

from ansible_collections.muster.train.plugins.module_utils._prepare import python_env
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, StepError

PYTHON = r"""
case $1 in
-c) echo 3.11 ;;
-m) mkdir "$3/bin" && cp "$0" "$3/bin/python" ;;
-I) cd "$(dirname "$0")/.." && package=$(cat "$6") && shift 6 && printf '%s\n' "$@" >arguments
    [ "$package" != none-such ] || { echo 'No matching distribution found for none-such' >&2; exit 1; }
    mkdir -p "lib/python3.11/site-packages/$package.dist-info" ;;
esac
"""


@pytest.fixture
def venv(top):
    return top / "home/venv"


@pytest.fixture
def build(stand_in):
    stand_in("python3", PYTHON)

    def run(check=False, **params):
        defaults = {"state": "present", "path": "~/venv", "python": "python3", "requirements": "a-1", "pip_args": ""}
        return python_env.apply(Machine(check), {**defaults, **params})

    return run


def test_a_venv_holds_what_the_requirements_now_name_and_no_more(build, converge, venv):
    assert converge(build).facts["contents"] == ["python-3.11", "a-1"]
    assert converge(partial(build, requirements="b-2")).facts["contents"] == ["python-3.11", "b-2"]
    converge(partial(build, state="absent"))
    assert not venv.exists()


def test_a_package_that_was_added_by_hand_goes(build, venv):
    build()
    (venv / "lib/python3.11/site-packages/stray-1.dist-info").mkdir()
    assert build().facts["contents"] == ["python-3.11", "a-1"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_failed_build_leaves_the_earlier_venv(build, venv, put, interrupted):
    build()
    if interrupted:
        venv.rename(venv.with_name(".venv.earlier"))
        put("home/venv/muster-env.json", '{"building": true}')
    with pytest.raises(StepError, match="No matching distribution found for none-such"):
        build(requirements="none-such")
    assert not build().changed


def test_a_folder_of_the_users_is_neither_replaced_nor_removed(build, put):
    mine = put("home/venv/mine")
    with pytest.raises(StepError, match="was not built by this role"):
        build()
    assert not build(state="absent").changed
    assert mine.exists()


@pytest.mark.parametrize("params", [{"requirements": "b-2"}, {"state": "absent"}])
def test_a_venv_in_use_stays(build, venv, params):
    build()
    (venv / "bin/cat").symlink_to(shutil.which("cat"))
    with subprocess.Popen([venv / "bin/cat"], stdin=subprocess.PIPE) as job:
        with pytest.raises(StepError, match=f"in use by process {job.pid}"):
            build(**params)
        assert not build().changed


@pytest.mark.parametrize("pip_args", [["-f", "a, b"], "-f 'a, b'", '["-f", "a, b"]'])
def test_pips_arguments_may_be_a_list_or_text(build, venv, pip_args):
    build(pip_args=check_type_str(pip_args))
    assert (venv / "arguments").read_text() == "-f\na, b\n"


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"pip_args": "'a"}, "Check its quotes"),
        ({"pip_args": "[-f"}, "cannot be split into words"),
        ({"python": "python-none-such"}, "set python_env_python"),
        ({"requirements": None}, "Set python_env_requirements"),
    ],
)
def test_bad_input_builds_nothing(build, venv, params, error):
    with pytest.raises(StepError, match=error):
        build(**params)
    assert not venv.exists()
