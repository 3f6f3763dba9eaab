"""A sweep is a set of runs, each a job of its own named `NAME.RUN`. Folds are a sweep of runs `fold-FOLD`. Pure."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import replace
from typing import Collection, Mapping

from .model import Cause, Kind, Refusal, State
from .record import Placement
from .settings import FOLD, Settings, other_settings

LONGEST_NAME = 64
_HASH_LENGTH = 8
_WORST_FIRST = (State.RUNNING, State.PENDING, State.FAILED, State.LOST, State.STOPPED, State.SUCCEEDED)


def run_for(sweep: str, values: Mapping[str, str]) -> str:
    """Such as `bs-32.lr-0.10`. It depends on the values alone, so a run keeps it when others are added."""
    whole = ".".join(f"{name}-{values[name]}" for name in sorted(values))
    plain, room = re.sub(r"[^A-Za-z0-9._-]+", "_", whole), LONGEST_NAME - len(sweep) - 1
    if plain == whole and len(plain) <= room:
        return plain
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:_HASH_LENGTH]
    return f"{plain[: max(room - _HASH_LENGTH - 1, 0)]}-{digest}".lstrip("-")


def name_of(sweep: str, run: str) -> str:
    return f"{sweep}.{run}"


def default_output(name: str) -> str:
    return f"~/muster-output/{name}"


def name_taken(name: str, host: str | None = None) -> Refusal:
    summary = f"another job is named {name}, as a run of this sweep would be"
    return Refusal(summary, "Choose another job_name, or clean that job.", host=host)


def settings_of(sweep: Settings, run: str) -> Settings:
    """Runs never share an output folder, where each would resume from another's checkpoints."""
    is_fold = sweep.workload == "folds"
    naming = {"MUSTER_JOB", "MUSTER_FOLD" if is_fold else "MUSTER_RUN"}
    output_dir = sweep.output_dir or ("" if is_fold else default_output(sweep.name))
    if output_dir and naming.isdisjoint(re.findall(r"@\{(\w+)\}", output_dir)):
        output_dir = f"{output_dir.rstrip('/')}/{run}"
    return replace(
        sweep,
        name=name_of(sweep.name, run),
        workload="training",
        output_dir=output_dir,
        fold=run[len(FOLD) :] if is_fold else "",
        sweep=sweep.name,
        runs={},
        values=sweep.runs.get(run, {}),
    )


def common_folder(output_dir: str, run: Settings) -> str:
    """A sweep's own output folder, from that of its first run. It has none if that may lie among other jobs' folders.

    A single job's stays as it is.
    """
    parent, last = os.path.split(output_dir)
    return output_dir if not run.sweep else parent if last == run.run else ""


def all_runs(sweep: Settings) -> list[Settings]:
    return [settings_of(sweep, run) for run in sweep.runs]


def first_run(settings: Settings) -> Settings:
    """What the check of a sweep looks at. A single job stays as it is."""
    return settings_of(settings, next(iter(settings.runs))) if settings.runs else settings


def outdated(run: Settings, sweep: Settings) -> tuple[str, ...]:
    """The variables in which a run differs from what this launch of its sweep would start."""
    return tuple(dict.fromkeys(name.split()[0] for name in run.changed_in(settings_of(sweep, run.run))))


def starts_anew(before: Settings, now: Settings, states: Collection[State], changed_files: str) -> bool:
    """Whether every run starts again, in a launch that finds none unfinished. Such a launch can mean nothing else.

    Raises Refusal if it has other settings while runs are active.
    """
    differences = before.differences(now, changed_files)
    if differences and any(state.active for state in states):
        raise other_settings(now.name, "running", differences)
    return bool(differences) and all(state is State.SUCCEEDED for state in states)


def counts(sweep: Settings, run: str, state: State) -> bool:
    """Whether a run has a part in its sweep's state. `folds_list` adds to earlier lists; `job_sweep` replaces them."""
    return run in sweep.runs or state.active or sweep.workload == "folds"


def end_of_missing(entry: Placement | None) -> tuple[State, Cause | None]:
    """How a listed run counts that has no record: as it had ended before it was cleaned, or else as lost."""
    if entry and entry.is_cleaned and entry.outcome:
        return entry.outcome.state, entry.outcome.cause
    why = "it was cleaned, and how it ended is not known" if entry and entry.is_cleaned else "no node has its record"
    return State.LOST, Cause(Kind.LOST, why, remedy="Launch the sweep again to run it.")


def summed_up(runs: Mapping[str, tuple[State, Cause | None]]) -> tuple[State, Cause | None]:
    """The state of the whole, and the cause of the first run that has it."""
    states = {state for state, _cause in runs.values()}
    worst = next((state for state in _WORST_FIRST if state in states), State.LOST)
    causes = ((run, cause) for run, (state, cause) in runs.items() if cause and state is worst)
    return worst, next((replace(cause, summary=f"{run}: {cause.summary}") for run, cause in causes), None)


def natural(run: str) -> list[tuple[int, str]]:
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]*)([^0-9]*)", run)]
