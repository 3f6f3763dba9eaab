"""What `job_preload` does not go with."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._launchers.python_command import PythonCommand
from ansible_collections.muster.train.plugins.module_utils._launchers.torchrun import WITHOUT_AGENT, Torchrun
from ansible_collections.muster.train.plugins.module_utils._launchers.warm_torchrun import WarmTorchrun
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def settings_of(engine, **variables):
    return read_settings(Variables({"job_preload": "torch", "job_command": "a.py", **variables}), "run", engine)[0]


@pytest.mark.parametrize("given", ["torch, torch.nn", '["torch", "torch.nn"]', ["torch", "torch.nn"]])
def test_the_modules_may_be_given_as_text(given):
    assert settings_of("slurm", job_preload=given).value("job_preload") == ["torch", "torch.nn"]


@pytest.mark.parametrize(
    ("engine", "variables", "said"),
    [
        ("torchrun", {"torchrun_args": "--role x"}, "torchrun_args does not go with job_preload"),
        ("slurm", {"job_launcher": "node"}, "with the launcher .*node.*Unset job_preload"),
        ("mpirun", {}, "mpirun cannot.*Unset job_preload"),
        ("shuffle_bench", {}, "mpirun cannot.*Unset job_preload"),
        ("trials", {"job_image": "a:1"}, "each trial.*Unset job_preload"),
        ("torchrun", {"job_launcher": "direct", "job_preload": "flash-attn"}, "names of Python modules"),
        ("torchrun", {"job_launcher": "direct", "job_preload": [".torch"]}, "names of Python modules"),
    ],
)
def test_the_controller_refuses(engine, variables, said):
    with pytest.raises(Refusal, match=said):
        settings_of(engine, **variables)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("/bin/bash run.sh", "starts bash, which is not Python"),
        ("/venv/bin/accelerate launch a.py", "starts accelerate, which would start its ranks cold"),
        ("python -m torch.distributed.run a.py", "starts torchrun"),
        ("python -uI a.py", "option -I"),
        ("python -X dev -S a.py", "option -S"),
        ("python src/train.py", "has train, which is the job's own program"),
        ("python -um train", "has train, which is the job's own program"),
    ],
)
def test_the_node_refuses(command, said):
    with pytest.raises(Refusal, match=said):
        PythonCommand.parse(command.split()).require_forkable(["torch", "train"])


@pytest.mark.parametrize(
    ("head", "interpreter"),
    [
        ("python a.py", "python"),
        ("python -uB -W ignore -Xdev -- a.py", "python -u -B -Wignore -Xdev"),
        ("python --check-hash-based-pycs never -Omtrain", "python --check-hash-based-pycs never -O"),
        ("python -c pass", "python"),
    ],
)
def test_pythons_options_end_at_the_program(head, interpreter):
    command = PythonCommand.parse(f"{head} -I -m x".split())
    assert (" ".join(command.head), " ".join(command.interpreter)) == (head, interpreter)


@pytest.mark.parametrize("engine", [Torchrun, WarmTorchrun])
def test_under_torchrun_all_nodes_preload_or_none(engine):
    members = [Member(host, "127.0.0.1", "lo", 1) for host in ("a", "b")]
    engine.check_gang([{WITHOUT_AGENT: True}] * 2, members)
    with pytest.raises(Refusal, match="set on only one of a and b"):
        engine.check_gang([{WITHOUT_AGENT: True}, {}], members)
