"""One script on three nodes and a spare: killed between saves, killed in a save, and then without its master."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tools.lab.engine import LabError
from tools.lab.frameworks import ensure_frameworks, ensure_packages
from tools.lab.job import STATE, Job
from tools.lab.lab import Lab
from tools.lab.waiting import until
from tools.stock.scripts import Script
from tools.stock.verdict import FAULTS, RANKS, STARTS, Note, problems

_PATIENCE = 600
_SETTINGS = {"job_launcher": "direct", "job_max_restarts": 3, "job_lease": 10, "job_stop_grace": 2}


def python_path(lab: Lab, script: Script) -> str:
    """Installs what the script needs, the first time."""
    return ":".join([ensure_frameworks(lab), *([ensure_packages(lab, script.packages)] if script.packages else [])])


@contextmanager
def _launched(lab: Lab, script: Script, faults: Mapping[int, object]) -> Iterator[Job]:
    """The output folder is the default one, in each node's own home. Only the witness writes to /shared."""
    with tempfile.TemporaryDirectory() as source, closing(Job(lab, RANKS, spares=1 if faults else 0)) as job:
        folder = _notes_folder(job)
        job.nodes[1].run('mkdir "$1"', folder)
        variables = {"PYTHONPATH": python_path(lab, script), "OMP_NUM_THREADS": "1"}
        settings = script.under_witness(Path(source), folder, faults, **variables)
        job.settings = {**_SETTINGS, **settings, "job_self_heal": bool(faults)}
        job.launch(settings["job_command"]).succeeds()
        try:
            yield job
        except (TimeoutError, LabError) as error:
            logs = f"tail -vn 30 {STATE}/jobs/{job.name}/*/{{keeper.log,*/node.log}} 2>&- || true"
            raise LabError("\n".join([*(node.run(logs) for node in job.nodes + job.spares), str(error)])) from None


def _notes_folder(job: Job) -> str:
    return f"/shared/{job.name}.witness"


def _notes(job: Job) -> list[Note]:
    lines = job.nodes[1].run('cat "$1"/*.notes 2>&- || true', _notes_folder(job)).splitlines()
    return [Note(*json.loads(line)) for line in lines]


def _await_hold(job: Job, attempt: int) -> None:
    """Until the ranks wait for us, and the checkpoint before that is on a second node."""

    def is_held() -> bool:
        if not job.processes(job.nodes[1]):
            raise LabError(f"The job ended before step {step} of attempt {attempt}: {job.status()['cause']}")
        notes = _notes(job)
        if any(note.attempt > attempt for note in notes):
            raise LabError(f"Attempt {attempt} ended before step {step}: {job.status()['history']}")
        return {note.rank for note in notes if (note.attempt, note.step) == (attempt, step)} == set(range(RANKS))

    def is_copied() -> bool:
        checkpoint = job.status()["checkpoint"]
        return bool(checkpoint) and checkpoint["step"] == STARTS[attempt + 1] and len(checkpoint["hosts"]) > 1

    step = FAULTS[attempt]["hold"]
    until(is_held, _PATIENCE)
    until(is_copied)


def _result(job: Job) -> Any:
    job.await_end(seconds=_PATIENCE)
    for node in job.nodes:
        node.restore()
    result = job.status()
    if result["state"] != "succeeded":
        raise LabError(f"The job is {result['state']}: {result['cause']}")
    return result


def run_undisturbed(lab: Lab, script: Script) -> list[Note] | None:
    """None for a script whose final weights depend on where it was resumed."""
    if not script.restores_everything:
        return None
    with _launched(lab, script, {}) as job:
        _result(job)
        return _notes(job)


def run_with_faults(lab: Lab, script: Script, undisturbed: list[Note] | None) -> list[str]:
    """Returns what went wrong."""
    with _launched(lab, script, FAULTS) as job:
        _await_hold(job, 2)
        job.nodes[1].write(f"{_notes_folder(job)}/2.go", "")
        _await_hold(job, 3)
        job.nodes[0].cut_power()
        result = _result(job)
        found = list(problems(_notes(job), undisturbed))
    causes = ["{host}: {summary}".format_map(past["cause"]) for past in result["history"][:-1]]
    signs = ("SIGKILL", "SIGXFSZ", f"{job.nodes[0].name}: ")
    if len(causes) != len(signs) or not all(sign in cause for sign, cause in zip(signs, causes, strict=True)):
        found.append(f"the attempts did not end by our three faults: {causes}")
    return found
