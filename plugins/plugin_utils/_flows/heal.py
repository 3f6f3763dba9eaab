"""Starting a lost or failed job again, and offering nodes to one that heals itself."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from ...module_utils._agent.model import Heal
from ...module_utils._job.model import Refusal
from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from ...module_utils._job.settings import Settings
from ...module_utils._operations.offer import OfferNode, ReadKey
from ...module_utils._operations.source import Archive, Discard, PackSnapshot
from .._ansible import scratch
from .._fetch import download
from .._launch.answers import views_of
from .._launch.healing import Terms, decide
from .._output.verdict import Expect, Verdict
from .._source.source import archive_name
from .._variables.definitions import stored_by
from .crew import Crew
from .joining import Lineup, Share
from .launch import launch
from .manage import look
from .task import Task


def heal(crew: Crew) -> Verdict:
    crew.on_stage("Asking the nodes")
    views, job = crew.ask(look), crew.job
    decision = job and crew.ask_one(lambda task: _decide(task, crew, job), crew.hosts[0])
    if not (job and decision and decision.settings):
        return crew.verdict(Expect.ANY)
    crew.on_stage("Reaching the nodes")
    if not decision.regrouping:
        donor = min((view for view in views.values() if view.stands_by), key=lambda view: view.record is None)
        key = crew.ask_one(lambda task: _fetch_for_spares(task, donor), donor.host)
        offered = crew.ask(lambda task: _offer(task, decision, key), decision.spares) if key else {}
        return replace(crew.verdict(Expect.ANY), changed=bool(offered))
    if not set(decision.settings) <= set(job.record.launch.hosts):
        crew.ask_one(lambda task: _fetch_for_spares(task, views[task.host]), job.record.node.host)
    lineup = Lineup(job.record.settings.engine, list(decision.settings), heal=decision)
    return launch(crew, lineup, waits=crew.first.variables.read("job_wait"))


def _decide(task: Task, crew: Crew, job: Job) -> Heal:
    read, spares = task.variables.read, [str(host) for host in task.groups.get("spares", ())]
    terms = Terms(spares, read("heal_max"), task.variables.force, read("heal_allow") or ())
    decision = decide(job, views_of(crew.answers), terms, functools.partial(adapt, crew))
    task.tell(text=decision.why)
    return decision


def adapt(crew: Crew, settings: Settings, model: str, host: str) -> Settings:
    """What the inventory gives the two hosts differently is a trait of the host, and not of the job."""
    theirs, mine = (crew.task(each).variables.given(stored_by(None)) for each in (model, host))
    defaults, fields, options = Settings("").variables(), {}, dict(settings.options)
    for name in {*theirs, *mine}:
        if theirs.get(name) == mine.get(name):
            continue
        if name in defaults:
            fields[name.removeprefix("job_")] = mine.get(name, defaults[name])
        elif name in mine:
            options[name] = mine[name]
        else:
            options.pop(name, None)
    return replace(settings, options=options, **fields).without_credentials()


def _fetch_for_spares(task: Task, view: NodeView) -> str:
    """Bring the job's snapshot to the controller. Returns the key of the job's agents, if one is there."""
    if view.record and view.record.settings.source:
        bring_archive(task, task.remote.perform(PackSnapshot(task.target)), view.record.settings.source)
    return task.remote.perform(ReadKey(task.target)) if view.stands_by else ""


def bring_archive(task: Task, packed: Archive, digest: str) -> Path:
    """From the node to where a `Source` of that digest finds it."""

    def fetch(into: Path) -> None:
        for refusal in download.copy(task.remote, {into: packed.path}).values():
            raise refusal

    path = scratch.once(archive_name(digest), fetch)
    task.remote.perform(Discard(packed))
    return path


def _offer(task: Task, decision: Heal, key: str) -> None:
    """Let this host stand by for a job that runs. The job is none the worse if that fails."""
    if decision.earlier is None:
        raise Refusal("no agent of the job could be asked", "See the job's status, then run heal again.")
    share = Share.read(task, "", decision, is_master=False)
    task.tell(
        view=task.remote.perform_with_source(share.source, OfferNode(share.part, decision.earlier, key, share.secrets))
    )
