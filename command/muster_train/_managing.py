"""The verbs whose flows the command shows in a way of its own."""

from __future__ import annotations

from dataclasses import replace

from ansible_collections.muster.train.plugins.plugin_utils._flows import logs as log_flows
from ansible_collections.muster.train.plugins.plugin_utils._flows.manage import status
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Expect, Verdict

from . import _console
from ._follow import Follower
from ._play import Play


def logs(play: Play, *, follow: bool) -> Verdict:
    if play.variables.read("logs_dest"):
        with _console.busy():
            return log_flows.logs(play.crew())
    found = status(play.crew())
    if found.job is None:
        return found
    follower = Follower(play, found.job)
    if follow and found.job.state.active:
        ended = follower.show_until_the_end()
        _console.note(ended.error or f"{ended.result['name']} has succeeded.")
        return Verdict(ended.result, "")
    problems = follower.show_rest()
    if not (follower.has_shown or problems or found.job.state.active):
        problems = [f"There is no such output. The latest attempt is {found.job.record.attempt}."]
    return Verdict(found.result, "", "\n".join(problems))


def wait(play: Play) -> Verdict:
    crew = play.crew()
    job = status(crew).job
    return Follower(play, job).show_until_the_end() if job and job.state.active else crew.verdict(Expect.SUCCEEDED)


def fetch(play: Play) -> Verdict:
    from ansible_collections.muster.train.plugins.plugin_utils._flows import fetch as flow  # noqa: PLC0415 - only this verb pays for it

    with _console.busy():
        verdict = flow.fetch(play.crew())
    return verdict if verdict.error else replace(verdict, result={**verdict.result, **verdict.returned})
