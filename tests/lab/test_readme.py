"""The commands of the README and of the cluster guide, as they stand there, in a copy of the work tree."""

import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from tools import checkout
from tools.lab.job import STATE
from tools.lab.lab import ROOT

GUIDE = "docs/guides/cluster.md"
SCREEN = 50
TRAIN = """
import signal, sys
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
print(f"loss {1 / total.item()} with {sys.argv[1:]}")
signal.pause()
"""


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [textwrap.dedent(block).strip() for block in found]


@pytest.fixture
def shell(tmp_path):
    """Runs a line in `tmp_path/clone` for a user whose home is `tmp_path`, and returns its output."""
    clone = checkout.copy(tmp_path / "clone")

    def run(line, environment):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", line], cwd=clone, env=environment, check=False, timeout=1200, **streams)
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.mark.slow
def test_the_demo_shows_a_falling_loss(shell, tmp_path):
    demo, _test = blocks("README.md", "sh")[0].splitlines()
    # pip's settings stay those of the real home.
    environment = checkout.default_settings(Path.home()) | {"XDG_STATE_HOME": str(tmp_path)}

    output = shell(demo, environment)

    losses = [float(loss) for loss in re.findall(r"\bloss (\d+\.\d+)", output)]
    assert losses[-1] < losses[0] / 2
    assert "warning" not in output[output.index("ansible-playbook") :].lower()
    shutil.rmtree(tmp_path / "clone/.venv-demo")


@pytest.mark.slow
def test_the_steps_to_ones_own_cluster_run_ones_own_script(make_job, shell, tmp_path):
    job = make_job(4)
    job.name = "run1"
    for node in job.nodes:
        node.run('rm -rf "$1"', f"{STATE}/jobs/{job.name}")
    (tmp_path / "clone/inventories/cluster/hosts.yml").write_text(job.controller.inventory.read_text())
    (tmp_path / "clone/job.yml").write_text(blocks(GUIDE, "yaml")[0])
    (tmp_path / "my-project").mkdir()
    (tmp_path / "my-project/train.py").write_text(TRAIN)

    said = {}
    for line in blocks(GUIDE, "sh")[0].splitlines():
        playbook = re.search(r"playbooks/(\w+)", line)[1]
        said[playbook] = shell(line, job.controller.environment | {"HOME": str(tmp_path)})
        if playbook == "fsdp":
            job.await_log("loss")

    assert len(said["fsdp"].splitlines()) <= SCREEN, said["fsdp"]
    assert "[WARNING]" not in said["fsdp"]
    assert "Command: train.py --lr 3e-4" in said["fsdp"]
    assert "removed run1" in said["clean"]
    assert "running" in said["status"]
    assert "loss 0.25 with ['--lr', '3e-4', '--out', '/shared/run1']" in said["logs"]
    assert "run1" in next((tmp_path / "clone").glob("*.html")).read_text()
    assert job.processes() == []
