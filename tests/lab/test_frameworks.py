"""The recipes of examples/frameworks, with their own job files, on two nodes."""

import re

import pytest
import yaml

from tools.lab.frameworks import ensure_frameworks
from tools.lab.lab import ROOT
from tools.lab.waiting import until

RECIPES = ROOT / "examples/frameworks"
SAVE_EVERY = 50
PATIENCE = 600


def said(job, event, attempt):
    """For each node, the step and the sum of the weights at each such event."""
    pattern = rf"{event} at step (\d+), weights (\S+)"
    return [[(int(n), total) for n, total in re.findall(pattern, job.log(node, attempt))] for node in job.nodes]


def start_of(job, attempt):
    ((master,), (worker,)) = said(job, "started", attempt)
    assert master == worker
    return master


def last_save(job, attempt):
    return max(save for saves in said(job, "saved", attempt) for save in saves)


def await_a_save(job, attempt):
    def has_saved():
        assert not job.record(job.nodes[0], attempt)["outcome"]
        return all(said(job, "saved", attempt))

    until(has_saved, PATIENCE)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["trainer", "accelerate", "lightning", "deepspeed"])
def test_a_recipe_resumes_after_a_stop_a_killed_rank_and_a_stray_term(lab, make_job, framework):
    recipe = yaml.safe_load((RECIPES / f"{framework}.yml").read_text())
    script = recipe.pop("job_command")
    job = make_job(2, **{**recipe, "job_source": str(RECIPES), "job_env": {"PYTHONPATH": ensure_frameworks(lab)}})
    del job.settings["job_name"]
    master, worker = job.nodes
    # Each attempt reads its options from this file, so the training cannot end before the test lets it.
    options = f"{job.output_dir}.options"
    master.write(options, "--steps=100000000")

    def frozen_rank():
        (pid,) = job.ranks(worker, script)
        worker.signal("STOP", pid)
        return pid

    job.launch([script, f"@{options}"]).succeeds()
    await_a_save(job, 1)
    stopped = job.play("stop").succeeds().result
    assert (stopped["state"], [node["exit_code"] for node in stopped["nodes"]]) == ("stopped", [0, 0])

    job.launch([script, f"@{options}"]).succeeds()
    await_a_save(job, 2)
    assert start_of(job, 2) == last_save(job, 1)

    rank = frozen_rank()
    master.write(f"{job.output_dir}/checkpoint-99999999/half-written", "")
    worker.signal("KILL", rank)
    await_a_save(job, 3)
    # The kill may have come between a checkpoint's mark and its line in the log.
    assert start_of(job, 3) == last_save(job, 2) or start_of(job, 3)[0] == last_save(job, 2)[0] + SAVE_EVERY

    rank = frozen_rank()
    steps = last_save(job, 3)[0] + 3 * SAVE_EVERY
    master.write(options, f"--steps={steps}")
    worker.signal("TERM", rank)
    worker.signal("CONT", rank)
    job.await_end(seconds=PATIENCE)

    result = job.status()
    causes = [past["cause"] for past in result["history"]]
    assert (result["state"], result["attempt"]) == ("succeeded", 4)
    assert (causes[1]["kind"], causes[1]["host"], causes[1]["rank"]) == ("signal", worker.name, 1)
    assert causes[2]["kind"] == "unfinished"
    assert start_of(job, 4) == last_save(job, 3)
    assert last_save(job, 4)[0] == steps
    assert result["progress"]["loss"] < 1
