"""The shuffle benchmark. Its role changes the nodes' limits between these flows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._job.codec import encode
from ...module_utils._job.model import Refusal
from ...module_utils._operations.compare import SaveComparison
from .._launch.answers import views_of
from .._launch.settings import read_settings
from .._output.comparison import Tuning, benchmark_of, describe_comparison, row_of
from .._output.verdict import Expect, Verdict
from .._settings.shuffle import read_transports
from .._variables.convert import Transport
from . import launch as launching
from .crew import Crew
from .manage import look

ENGINE = "shuffle_bench"


def shuffle_plan(crew: Crew) -> Verdict:
    """Check the variables before any node is changed, and list the runs."""
    first = crew.first
    name = first.job_name()
    first.variables.require_well_spelt()
    binder = read_settings(first.variables, name, ENGINE)[0].options["binder_enabled"]
    transports = [transport.value for transport in read_transports(first.variables)]
    return Verdict({}, "", returned={"name": name, "transports": transports, "binder": binder})


def shuffle_run(crew: Crew) -> Verdict:
    """The comparison speaks for a run that has started."""
    verdict = launching.launch(crew, launching.lineup_of_play(crew, ENGINE, asks_others=False), waits=True)
    return replace(verdict, text="") if verdict.job else verdict


def shuffle_compare(
    crew: Crew, launch: str, transport: str, earlier: Sequence[Mapping[str, Any]], *, is_last: bool
) -> Verdict:
    """Add that launch's row to those of the earlier runs, and keep them with the job."""
    crew.ask(look)
    job, first = crew.job, crew.first
    if not (job and job.record.launch.id == launch):
        raise Refusal("another launch of this name came between two runs", "Give each its own job_name.")
    hosts = job.record.launch.hosts
    restored = _tunings(crew, hosts, "_shuffle_bench_restored") if transport == Transport.TCP_TUNED else {}
    limits = _tunings(crew, hosts, "_shuffle_bench_limits")
    row, failure = row_of(Transport(transport), job, views_of(crew.answers), limits, restored)
    rows = [*earlier, encode(row)]
    keys = {"benchmark": benchmark_of(job), "comparison": rows}
    save = SaveComparison(first.target, launch, keys, f"comparison-{rows[0]['attempt']}.json", failure)
    can_save = not (job.state.active or hosts[0] in job.unconfirmed)
    is_saved = can_save and crew.ask(
        lambda task: task.tell(view=task.remote.perform(replace(save, target=task.target))), hosts[:1]
    )
    if not is_saved:
        first.show(describe_comparison(keys))
    verdict = crew.verdict(Expect.SUCCEEDED)
    text = verdict.text if is_last or verdict.error else ""
    return replace(verdict, text=text, changed=bool(is_saved), returned={"comparison": rows})


def _tunings(crew: Crew, hosts: Sequence[str], fact: str) -> dict[str, Tuning]:
    return {host: Tuning.of(crew.task(host).variables.get(fact, dict, {})) for host in hosts}
