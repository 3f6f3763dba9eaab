"""`job_time_limit` and `job_replace: if_changed`, through the command and real keepers."""

import json

import pytest

HERE = ("--name=j", "--launcher=direct", "--network=127.0.0.0/8", "--job=job.yml")


@pytest.fixture
def run(project):
    project.inventory(a={}, b={})
    (project.folder / "job.yml").write_text("job_result_file: result.json\n")

    def run(*words, status=0):
        project.muster("run", *HERE, *words, status=status)
        return json.loads((project.folder / "result.json").read_text())

    yield run
    project.muster("stop", "j")


def test_the_time_limit_covers_restarts_and_is_a_stop_that_nothing_undoes(project, run):
    saves = 'trap "touch $MUSTER_OUTPUT/saved-$RANK; exit 0" TERM'
    program = f"{saves}; [ $MUSTER_ATTEMPT != 1 ] || {{ sleep 2; exit 1; }}; sleep 600 & wait"

    result = run("--time-limit=12s", "--max-restarts=5", "--self-heal", "--", "bash", "-c", program, status=1)

    assert (result["state"], result["attempt"], result["cause"]["reason"]) == ("stopped", 2, "time_limit")
    assert sorted(path.name for path in project.folder.glob("muster-output/j/saved-*")) == ["saved-0", "saved-1"]
    first, last = (
        json.loads(path.read_text())["launch"]["ran"]
        for path in sorted(project.folder.glob(".local/state/muster/jobs/j/a/attempt-*/record.json"))
    )
    assert 0 < first < 12 <= last
    assert "Nothing to heal: j was stopped" in project.muster("heal", "j")


def test_if_changed_replaces_only_a_job_that_differs(run):
    first = run("-d", "--replace", "if_changed", "--", "sleep", "600")

    assert run("-d", "--replace=if_changed", "--", "sleep", "600")["launch"] == first["launch"]
    changed = run("-d", "-e", "job_replace=if_changed", "--", "sleep", "601")
    assert (changed["state"], changed["attempt"], changed["history"][0]["state"]) == ("running", 2, "stopped")
