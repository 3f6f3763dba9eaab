"""The recipes of examples/frameworks, with their own job files, under NCCL."""

import json

import pytest

from tools.stock.scripts import RECIPES, SAVE_EVERY, STEPS, recipe
from tools.stock.verdict import Note


def weights(make_job, folder, name, faults):
    """What the witness saw, by attempt, rank and step."""
    settings = recipe(name).under_witness(folder / "source", str(folder), faults, NCCL_DEBUG="INFO")
    job = make_job(2, folder.name, **settings, job_stop_grace=2)
    job.launch(settings["job_command"], job_wait=True).succeeds()

    assert "Init COMPLETE" in job.log(1), "The ranks did not use NCCL."
    notes = (Note(*json.loads(line)) for path in folder.glob("*.notes") for line in path.read_text().splitlines())
    return {(note.attempt, note.rank, note.step): note.weights for note in notes}


@pytest.mark.parametrize("name", RECIPES)
def test_a_stock_script_resumes_after_a_kill_and_ends_with_the_same_weights(make_job, tmp_path, name):
    undisturbed = weights(make_job, tmp_path / "undisturbed", name, {})
    killed = weights(make_job, tmp_path / "killed", name, {1: {"kill": 3 * SAVE_EVERY // 2}})

    assert min(step for attempt, _rank, step in killed if attempt == 2) == SAVE_EVERY
    assert [killed[2, rank, STEPS] for rank in (0, 1)] == [undisturbed[1, rank, STEPS] for rank in (0, 1)]
