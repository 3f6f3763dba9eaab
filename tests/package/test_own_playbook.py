import re
import shutil

from tools.lab.lab import ROOT

TRAIN = """
import os, sys
with open(os.path.expanduser("~/runs"), "a") as runs:
    runs.write(sys.argv[2] + "\\n")
print("final loss", float(sys.argv[2]) * 100)
"""


def test_the_sweep_trains_at_each_rate_once_and_compares(user):
    playbook = user.home / "sweep.yml"
    shutil.copy(ROOT / "examples/playbooks/sweep.yml", playbook)
    (user.home / "train.py").write_text(TRAIN)
    job = {"job_source": "train.py", "job_command": "train.py", "job_launcher": "direct"}

    user.play(playbook, rates=["1e-3"], **job)
    output = user.play(playbook, **job)

    assert '"1e-3": "final loss 0.1"' in output
    assert '"3e-3": "final loss 0.3"' in output
    assert "WARNING" not in output
    assert (user.home / "runs").read_text().split() == ["1e-3", "1e-3", "3e-3", "3e-3"]


def test_the_manual_quotes_the_sweep_and_its_import_and_its_task_launch(user):
    one_task, _checked_first, whole, sweep = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/guides/own-playbooks.md").read_text(), re.DOTALL
    )
    assert sweep in (ROOT / "examples/playbooks/sweep.yml").read_text()
    project = user.home / "project"
    project.mkdir()
    (project / "train.py").write_text(TRAIN)
    (project / "site.yml").write_text(whole)

    output = user.play(project / "site.yml", job_source=str(project), job_launcher="direct", job_wait=True)

    assert "final loss 0.03" in output
    assert (user.result["name"], user.result["state"]) == ("run1", "succeeded")

    (project / "site.yml").write_text(one_task)
    (user.home / "train.py").write_text(TRAIN)
    user.play(project / "site.yml", job_source_exclude=["*", "!train.py"], job_launcher="direct", job_wait=True)
    assert (user.result["state"], user.result["attempt"]) == ("succeeded", 2)
