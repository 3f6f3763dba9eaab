"""The tutorial's commands, as they stand there, in one shell."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tools import checkout
from tools.lab.lab import ROOT

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
NEXT = "=== next block ==="


@pytest.fixture
def environment(tmp_path):
    """A new home, in which pip keeps the settings of the real one."""
    (tmp_path / ".config").mkdir()
    for name in (".pip", ".config/pip"):
        (tmp_path / name).symlink_to(Path.home() / name)
    environment = checkout.default_settings(tmp_path)
    yield environment
    venv = tmp_path / "tutorial-venv"
    for job in tmp_path.glob(".local/state/muster/jobs/*"):
        with_venv = environment | {"PATH": f"{venv}/bin{os.pathsep}{environment['PATH']}"}
        subprocess.run(["muster", "stop", job.name], cwd=tmp_path / "tutorial", env=with_venv, input=b"", check=False)
    shutil.rmtree(venv, ignore_errors=True)


def test_the_job_file_is_the_one_that_the_tutorial_shows():
    (shown,) = [yaml.safe_load(text) for language, text in BLOCKS if language == "yaml"]
    assert shown == yaml.safe_load((ROOT / "examples/tutorial/job.yml").read_text())


@pytest.mark.slow
def test_each_step_prints_what_the_tutorial_shows(environment, tmp_path):
    checkout.repository(tmp_path / "clone")
    script = f"echo '{NEXT}'\n".join(text if language == "sh" else "" for language, text in BLOCKS)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path / "clone", env=environment, check=False, timeout=1800, **streams
    )

    print(done.stdout)
    assert done.returncode == 0
    # A text block shows lines from the block before it, with ... for what varies.
    for (language, text), output in zip(BLOCKS[1:], done.stdout.split(NEXT), strict=False):
        for line in text.splitlines() if language == "text" else ():
            assert re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), output), line
    assert "a crash on purpose" in (tmp_path / "tutorial/crash-report.html").read_text()
    fetched, saved = (tmp_path / name / "checkpoint.pt" for name in ("tutorial/crash-output", "muster-output/crash"))
    assert fetched.read_bytes() == saved.read_bytes()
    assert not list(tmp_path.glob(".local/state/muster/jobs/*/*/attempt-*"))
