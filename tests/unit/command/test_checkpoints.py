"""Checkpoints through the command and real keepers. Each host has an output folder of its own."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tools.lab.waiting import until

# Saves as a Trainer does. Attempt 1 dies in its second save, and later ones report what they were given.
TRAIN = """
import json, os, pathlib, sys, time, saves
out, rank = pathlib.Path(os.environ["MUSTER_OUTPUT"]), int(os.environ["RANK"])
folders = [out if number == rank else pathlib.Path(os.environ["HOME"], "nowhere") for number in range(2)]
seen = sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.name.startswith(("rng", "optim", ".")))
print("given", json.dumps([sys.argv[1:], os.environ.get("MUSTER_CHECKPOINT"), seen]))
if os.environ["MUSTER_ATTEMPT"] == "1":
    saves.trainer(folders, 10)
    while not pathlib.Path(os.environ["HOME"], "b/out/checkpoint-10/rng_state_1.pth").exists():
        time.sleep(0.05)
    saves.trainer(folders, 20, until="trainer_state.json")
    sys.exit(3) if rank == 0 else time.sleep(600)
"""


@pytest.fixture
def run(project):
    project.inventory(**{host: {"job_output_dir": f"~/{host}/out"} for host in "ab"})
    source = project.folder / "source"
    source.mkdir()
    shutil.copy(Path(__file__).parents[1] / "checkpoints/saves.py", source)
    (source / "train.py").write_text(TRAIN)
    (source / "pretrained-ckpt.pt").write_bytes(b"PK")
    (project.folder / "job.yml").write_text("job_result_file: result.json\njob_source: source\n")

    def run(*words, status=0):
        project.muster("run", "--name=j", "--launcher=direct", "--network=127.0.0.0/8", *words, status=status)
        return json.loads((project.folder / "result.json").read_text())

    return run


def given(project, host, attempt):
    log = (project.folder / f".local/state/muster/jobs/j/{host}/attempt-{attempt}/node.log").read_text()
    return json.loads(log.partition("given ")[2].splitlines()[0])


@pytest.mark.parametrize("options", [(), ("--preload=json",)], ids=["cold", "warm"])
def test_a_restart_gets_the_whole_checkpoint_and_the_resume_arguments(project, run, options):
    result = run("--max-restarts=1", "--resume-args=--resume @{MUSTER_CHECKPOINT}", *options, "--", "train.py")

    assert (result["attempt"], result["checkpoint"]["step"], result["checkpoint"]["hosts"]) == (2, 10, ["a", "b"])
    assert result["output_shared"] is False
    for host in "ab":
        path = str(project.folder / host / "out/checkpoint-10")
        files = [f"checkpoint-10/{name}" for name in ("optimizer.pt", "rng_state_0.pth", "rng_state_1.pth")]
        assert given(project, host, 1) == [[], None, []]
        assert given(project, host, 2) == [["--resume", path], path, files]
    assert ("start cold" in project.muster("logs", "j")) is False
    assert "a/out/checkpoint-20 was set aside in" in project.muster("status", "j")
    assert (project.folder / ".local/state/muster/jobs/j/a/source/pretrained-ckpt.pt").exists()

    if not options:
        run("--fresh", "--", "train.py")
        assert given(project, "b", 3) == [[], None, []]
        project.muster("clean", "j")
        assert list(project.folder.glob("[ab]/.*")) == []


def test_with_none_no_file_is_touched(project, run):
    result = run("--max-restarts=1", "--checkpoints=none", "--", "train.py")
    assert result["checkpoint"] is None
    assert given(project, "a", 2)[1] is None
    assert (project.folder / "a/out/checkpoint-20").exists()


@pytest.mark.usefixtures("run")
def test_a_mistake_in_the_resume_arguments_refuses_the_launch(project):
    said = project.muster("run", "--launcher=direct", "--resume-args=@{MUSTER_CHEKPOINT}", "--", "train.py", status=2)
    assert "--resume-args uses @{MUSTER_CHEKPOINT}" in said


def test_a_job_after_a_sweep_gets_the_output_of_all_nodes_only_on_its_own(project):
    homes = {host: project.folder / host for host in "abc"}
    for home in homes.values():
        home.mkdir()
        python = home / "python"
        python.write_text(f'#!/bin/sh\nHOME={home} exec {sys.executable} "$@"\n')
        python.chmod(0o700)
    project.inventory(**{host: {"ansible_python_interpreter": str(home / "python")} for host, home in homes.items()})
    common = ("--launcher=direct", "--network=127.0.0.0/8", "--nodes=1", "--source=")
    # Each run waits for the others, so that each has a node of its own.
    work = f"echo @{{n}} >$MUSTER_OUTPUT/score; until [ -e {project.folder}/go ]; do sleep 0.1; done"
    project.muster("run", "-d", "--name=tune", *common, "--sweep=n=1,2,3", "--", "bash", "-c", work)
    show = 'cd "$0" && echo scores $(cat */score)'
    project.muster("run", "-d", "--name=best", *common, "--after=tune", "--", "bash", "-c", show, "@{MUSTER_AFTER}")
    until(lambda: len(list(project.folder.glob("?/muster-output/tune/*/score"))) == 3)
    (project.folder / "go").touch()

    assert "scores 1 2 3" in project.muster("wait", "best") + project.muster("logs", "best")
    assert sorted(len(list(home.glob("muster-output/tune/*/score"))) for home in homes.values()) == [1, 1, 3]
