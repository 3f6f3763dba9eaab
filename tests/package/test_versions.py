"""The ends of the ranges in docs/guides/install.md, each with real jobs."""

from pathlib import Path

import pytest

from tools import cached
from tools.lab.waiting import until

# The codec evaluates the hints of all that an operation carries, and Python 3.8 knows no list[str] or str | None.
IMPORT_ALL = """
import dataclasses, importlib, pathlib, sys, typing
root = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(root.parent))
for path in root.rglob("*.py"):
    name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
    compile(path.read_text(), name, "exec")
    if "_prepare" not in name:
        importlib.import_module(name)
    print(name)
carried = sys.modules["module_utils._operations.base"].Operation.__subclasses__()
assert carried
for kind in carried:
    hints = typing.get_type_hints(kind).values() if dataclasses.is_dataclass(kind) else ()
    parts = [*hints, *typing.get_args(kind), *getattr(kind, "__orig_bases__", ())]
    carried += [part for part in parts if part not in carried]
"""


def launch_restart_and_stop(user, **variables):
    def play(name, **more):
        output = user.play(name, job_name="run", **variables, **more)
        assert "WARNING" not in output
        return output

    orders = ["1/* meet", "1/1 exit 3", "2/* write restarted"]
    job = {"job_source": "puppet.py", "job_command": ["puppet.py", *orders], "job_secret_env": {"WORD": "attempt"}}
    play("fsdp", job_launcher="direct", job_max_restarts="1", **job)
    until((user.home / "muster-output/run/restarted").exists)
    assert "rank 0 is up in *" in play("logs")
    assert "Nothing to heal" in play("heal")
    play("stop")

    result = user.result
    assert (result["state"], result["attempt"]) == ("stopped", 2)
    assert result["history"][0]["cause"]["exit_code"] == 3
    play("clean")
    assert not (user.home / ".local/state/muster/jobs/run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_a_job_runs_under_this_ansible(user, release):
    user.tools = cached.ansible_core(release)
    assert str(user.tools.parent) in user.run("ansible-playbook", "--version")

    launch_restart_and_stop(user)

    assert "Did you mean job_wait?" in user.play("fsdp", job_wiat=True, rc=2)
    assert user.result["cause"]["kind"] == "refused"


@pytest.mark.slow
def test_a_job_runs_on_nodes_with_python_3_8(user):
    python = cached.conda_python("3.8")
    used = user.home / "used"
    wrapper = user.home / "python"
    wrapper.write_text(f'#!/bin/sh\n"{python}" --version >"{used}"\nexec "{python}" "$@"\n')
    wrapper.chmod(0o755)

    launch_restart_and_stop(user, ansible_python_interpreter=str(wrapper))

    assert used.read_text().startswith("Python 3.8.")


@pytest.mark.slow
def test_nodes_with_python_3_8_can_be_prepared(user):
    python = str(cached.conda_python("3.8"))
    only = ("--tags=binder,pycache", "--limit=local1")

    user.play("prepare", *only, ansible_python_interpreter=python, pycache_dir="~/bytecode", binder_path="~/binder.sh")

    assert (user.home / "bytecode").is_dir()
    assert (user.home / "binder.sh").is_file()


def test_python_3_8_can_load_all_node_code(user):
    """Also that of the engines and runtimes which no job above uses."""
    code = user.collection / "plugins/module_utils"

    loaded = user.run(cached.conda_python("3.8"), "-ISB", "-c", IMPORT_ALL, code).split()

    assert len(loaded) == len(list(Path(code).rglob("*.py"))) > 0
