"""What holds for a job in an image, whichever runtime has it."""

import json
import re

import pytest

from tools.lab.dockerd import Docker
from tools.lab.images import MARKER, MOUNTS

AWKWARD = """a b 'c' "d" $HOME $(id) `id` \\ , é"""


@pytest.fixture(params=["docker", "apptainer"])
def runtime(request):
    return request.getfixturevalue(request.param)


def test_arguments_variables_secrets_and_mounts_arrive_whole(make_job, runtime):
    job = make_job(2, **runtime.settings)
    data = f"/shared/{job.name} data, 'a' \"b\" $c"
    job.nodes[0].write(f"{data}/run.sh", 'echo "secret $TOKEN"; touch "${0%/*}/x"; touch made; exec python3 "$@"')

    job.launch(
        ["/in put/run.sh", "report.py", AWKWARD],
        job_mounts=[*MOUNTS, f"{data}:/in put:ro"],
        job_setup=[*runtime.settings.get("job_setup", []), "export FROM_SETUP=1 PYTHONPATH=/of/the/host"],
        job_env={"TEXT": f"{AWKWARD}\nsecond line"},
        job_secret_env={"TOKEN": "open sesame"},
        job_wait=True,
    ).succeeds()

    assert [report["env"]["RANK"] for report in job.reports()] == ["0", "1"]
    for report in job.reports():
        assert (report["in_image"], report["argv"], report["prefix"]) == (True, [AWKWARD], "/opt/venv")
        assert report["env"]["TEXT"] == f"{AWKWARD}\nsecond line"
        assert (report["env"]["FROM_SETUP"], report["env"].get("PYTHONPATH")) == ("1", None)
    assert "secret ********" in job.log(job.nodes[1])
    assert "Read-only file system" in job.log(job.nodes[1])
    assert "sesame" not in json.dumps(job.record(job.nodes[1]))
    assert job.nodes[1].run('stat -c %U "$1/made"', job.reports()[1]["cwd"]) == "trainer\n"
    assert not job.processes()


@pytest.mark.slow
def test_the_example_trains_on_two_nodes_restarts_after_a_killed_rank_and_stops_with_nothing_left(make_job, runtime):
    job = make_job(2, job_max_restarts=1, **runtime.settings)
    first, second = job.nodes
    job.launch(None, job_args="--steps 100000 --checkpoint-every 3 --pace 0.1").succeeds()

    job.await_log("checkpoint at step", first)
    (rank,) = job.ranks(second, "train.py")
    assert second.exists(f"/proc/{rank}/root{MARKER}")
    second.signal("KILL", rank)
    job.await_log("checkpoint at step", first, attempt=2)
    result = job.play("stop").succeeds().result

    assert re.search(r"resumed from step [1-9]", job.log(first, 2))
    cause = result["history"][0]["cause"]
    assert (result["state"], cause["kind"], cause["host"], cause["rank"]) == ("stopped", "signal", "node2", 1)
    assert [node["exit_code"] for node in result["nodes"]] == [143, 143], "the program itself got the signal"
    assert not job.processes()
    assert not (isinstance(runtime, Docker) and runtime.containers(*job.nodes))


def test_the_shipped_package_wins_over_a_clone_that_the_image_imports(make_job, runtime, tmp_path):
    (tmp_path / "src/net").mkdir(parents=True)
    (tmp_path / "src/net/__init__.py").write_text("print('the shipped net')")
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path), job_wait=True, **runtime.settings)
    clone = f"{job.output_dir}/clone/src"
    job.nodes[0].write(f"{clone}/net/__init__.py", "print('the old net')")
    job.nodes[0].write(f"{clone}/helper.py", "")
    job.launch(["python3", "-c", "import helper, net"], job_runtime_args=[f"--env=PYTHONPATH={clone}"]).succeeds()
    assert "the shipped net" in job.log(job.nodes[0])
