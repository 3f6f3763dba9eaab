"""The tutorial's commands, as they stand there, in one shell on a terminal."""

import itertools
import os
import re
import shutil
import subprocess
import urllib.request
import zipfile
from pathlib import Path

import pytest
import yaml

from tools import checkout
from tools.lab.command import on_a_terminal
from tools.lab.lab import ROOT
from tools.lab.waiting import until

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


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


def carry_out(shell, commands, shown):
    """Returns the output. It types what the tutorial types at pdb's prompt, and opens the address that it names."""
    shell.take_lines()
    shell.type(" && ".join(commands.splitlines()) + "; echo status=$?\n")
    for number, typed in enumerate(re.findall(r"^\(Pdb\) (.*)", shown, re.MULTILINE)):
        until(lambda: shell.output.count("(Pdb) ") > number)  # noqa: B023 - it is called at once
        shell.type(f"{typed}\n")
    for address in re.findall(r"http://\S+", shown):
        shell.await_text("Press CTRL+C")
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        until(lambda: b'"loss"' in browser.open(f"{address}/data/plugin/scalars/tags").read())  # noqa: B023
        shell.type("\x03")
    status = until(lambda: re.search(r"status=([0-9]+)\r\n", shell.output), 900)[1]
    print(output := shell.output)
    assert status == "0"
    return output


@pytest.mark.slow
def test_each_step_prints_what_the_tutorial_shows(environment, tmp_path):
    checkout.repository(tmp_path / "clone")
    losses = {}
    with on_a_terminal(["bash", "--norc", "--noediting"], tmp_path / "clone", environment, 200, NO_COLOR="1") as shell:
        for (language, commands), (following, text) in itertools.pairwise(BLOCKS):
            if language != "sh":
                continue
            # A text block shows lines from the block before it, with ... for what varies.
            shown = text if following == "text" else ""
            output = carry_out(shell, commands, shown)
            for line in shown.splitlines():
                assert re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), output), line
            for name in re.findall(r"(\w+): succeeded", output):
                losses[name] = [float(loss) for loss in re.findall(r"step [0-9]+ loss (\S+)", output)]

    assert losses["again"] == losses["first"]
    assert losses["second"][-1] < losses["first"][-1] / 10
    assert "momentum=0.9" in (tmp_path / "tutorial/jobs-report.html").read_text()
    assert zipfile.is_zipfile(tmp_path / "tutorial/second-output/checkpoint.pt")
    assert not [*tmp_path.glob(".local/state/muster/jobs/*/*/attempt-*"), *tmp_path.glob("muster-output/*")]
