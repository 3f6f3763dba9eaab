"""What the command says at the rough moments: after a crash, about a file that stayed behind, and about flags."""

import sys
import time

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import left_out
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind
from tools.lab.waiting import until


def test_logs_show_the_crash_while_the_restart_has_little_to_say(project):
    project.inventory(a={})
    script = '[ $MUSTER_ATTEMPT = 1 ] && echo "the crash" && exit 3; echo loading; touch ~/restarted; exec sleep 300'
    project.muster("run", "--name=j", "--launcher=direct", "--max-restarts=1", "-d", "--", "sh", "-c", script)
    try:
        until((project.folder / "restarted").exists)
        for said in (project.muster("logs", "j"), project.playbook("logs", "-ejob_name=j")):
            assert said.index("] the crash") < said.index("--- attempt 2, after a: rank 0") < said.index("] loading")
    finally:
        project.muster("stop", "j")


def test_a_sweep_without_gpus_waits_for_a_node(project):
    project.inventory(a={})
    project.muster("run", "--name=s", "--launcher=direct", "--sweep=x=1,2", "-d", "--", "sleep", "300")
    try:
        assert "waits for a free node" in until(lambda: (said := project.muster("status", "s")) * ("waits" in said))
    finally:
        project.muster("stop", "s")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            "open('data/train.bin')",
            "data/ was left out of the source, since git ignores it. Add '!/data/' to --source-ex",
        ),
        (
            "import secret_sauce",
            "If it is your own code: secret_sauce.py was left out of the source by --source-exclude",
        ),
        ("open('.env')", ".env was left out of the source, since it may hold secrets. --env-file passes"),
    ],
)
def test_a_rank_that_misses_a_file_which_stayed_behind_is_told_why(project, script, said):
    project.inventory(a={})
    files = {"train.py": script, ".gitignore": "data", "data/train.bin": "", "secret_sauce.py": "", ".env": "A=b"}
    for name, text in {**files, "got/.gitignore": "*", "got/model": ""}.items():
        (project.folder / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / "code" / name).write_text(text)
    run = ("run", "--name=j", "--launcher=direct", f"--venv={sys.prefix}", "--source=code", "--source-exclude=secret*")
    output = project.muster(*run, "--", "train.py", status=1)
    assert said in output
    assert "--source-exclude: data/, got/, secret_sauce.py\n" in output
    if "import" in script:
        assert "by --source-exclude" in project.muster(*run, "--", "secret_sauce.py", status=2)


def test_other_failures_are_not_put_down_to_what_stayed_behind():
    for error in ("FileNotFoundError: 'database/x'", "No such file: '/data/x'", "ValueError: 'data/x' is too short"):
        cause = Cause(Kind.EXIT, f"rank 0 exited with 1: {error}", remedy="See its log.")
        assert left_out.explained(cause, {"data/": left_out.IGNORED}, "/job/source", "/job/source") == cause


def test_messages_name_a_setting_as_the_user_wrote_it_and_leave_a_ranks_words_alone(project):
    project.inventory(a={})
    run = ("run", "--name=j", "--launcher=direct")
    assert "--max-restarts is" in project.muster(*run, "--max-restarts=many", "--", "true", status=2)
    assert "job_max_restarts is" in project.muster(*run, "-ejob_max_restarts=many", "--", "true", status=2)
    assert "Correct the command" in project.muster(*run, "--source=.", "--", "absent.py", status=2)

    began = time.strftime("%Y-%m-%d")
    said = project.muster(*run, "--", "sh", "-c", "echo job_name is not set; exit 1", status=1)
    assert "exited with 1: job_name is not set" in said
    assert "--name" not in said
    listed = project.muster("ps", "-a", "--timeout=100")
    assert began in listed or time.strftime("%Y-%m-%d") in listed
