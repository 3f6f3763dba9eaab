"""A real job as 0.1.0 left it, and a sweep as 0.2.0 did. Never change these files to make a test pass."""

import json
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import sweep
from ansible_collections.muster.train.plugins.module_utils._job.codec import decode, encode
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.record import Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node.tail import last_lines
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.look import Look

STATE = Path(__file__).resolve().parents[2] / "fixtures/format-1"
TARGETS = [Target("chaos", f"blade{number}", str(STATE)) for number in (1, 2, 3)]
SWEEP = STATE.with_name("format-1-sweep")


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("attempt", [4, 5])
@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.host)
def test_a_record_opens_whole(target, attempt):
    text = Path(target.folder.record_path(attempt)).read_bytes()
    assert holds(encode(Record.loads(text)), json.loads(text))


def test_the_job_has_the_result_that_it_had():
    result = merge([Look(target).perform() for target in TARGETS]).as_result()
    assert (result["state"], result["attempt"]) == ("succeeded", 5)
    assert [(node["host"], node["ranks"]) for node in result["nodes"]] == [(f"blade{n + 1}", [n]) for n in range(3)]
    cause = result["history"][0]["cause"]
    assert (cause["host"], cause["kind"], cause["summary"]) == ("blade2", "signal", "rank 1 was killed by SIGKILL")


def test_the_logs_are_found_and_read():
    folder = TARGETS[1].folder
    (line,), _end = last_lines(folder.rank_log(4, 1), 1)
    assert " rank 1 step 21 " in line
    assert last_lines(folder.node_log(4), 1)[0] == (f"[rank 1] {line}",)


@pytest.mark.parametrize("path", sorted(SWEEP.rglob("*.json")), ids=lambda path: str(path.relative_to(SWEEP)))
def test_a_sweeps_record_opens_whole(path):
    assert holds(encode(Record.loads(path.read_bytes())), json.loads(path.read_bytes()))


def test_the_sweep_has_the_runs_that_it_had():
    targets = [Target("tune", host, str(SWEEP)) for host in ("node1", "node2")]
    result = merge([Look(target).perform() for target in targets]).as_result()
    assert (result["state"], result["cause"]["summary"]) == ("failed", "lr-crash: rank 0 exited with 3")
    runs = [(run["values"], run["state"], run["attempt"], run["outdated"]) for run in result["runs"]]
    assert runs == [({"lr": "0.10"}, "succeeded", 1, []), ({"lr": "crash"}, "failed", 2, [])]
    log = Target("tune.lr-0.10", "node1", str(SWEEP)).folder.rank_log(1, 0)
    assert last_lines(log, 3)[0][0] == "step 1 loss 0.1"


def stored_as(engine, **fields):
    data = json.loads(Path(TARGETS[0].folder.record_path(4)).read_bytes())
    data["settings"].update(engine=engine, launcher="torchrun", **fields)
    return Record.loads(json.dumps(data).encode()).settings


@pytest.mark.parametrize(
    ("engine", "fields"),
    [
        ("torchrun", ("torchrun", "ssh", "training")),
        ("mpirun", ("mpirun", "ssh", "training")),
        ("shuffle_bench", ("mpirun", "ssh", "shuffle_bench")),
        ("trials", ("torchrun", "ssh", "trials")),
        ("slurm", ("torchrun", "slurm", "training")),
        ("folds", ("torchrun", "slurm", "folds")),
    ],
)
def test_an_engine_becomes_three_fields_and_keeps_its_name(engine, fields):
    settings = stored_as(engine)
    assert (settings.launcher, settings.backend, settings.workload) == fields
    assert encode(settings)["engine"] == engine
    assert decode(Settings, encode(settings)) == settings


def test_folds_become_a_sweep_whose_runs_are_up_to_date():
    folds = stored_as("folds", name="cv", output_dir="/out", options={"folds_list": ["0", "b"]})
    fold = stored_as("slurm", name="cv.fold-b", output_dir="/out/fold-b", fold="b", options={})
    assert list(folds.runs) == ["fold-0", "fold-b"]
    assert sweep.settings_of(folds, "fold-b") == fold
