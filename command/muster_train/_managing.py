"""The verbs that act on jobs which have been launched, and `preflight`. The steps are those of the roles."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._launch.answers import unseal
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_secrets
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Expect, Verdict
from ansible_collections.muster.train.plugins.plugin_utils._tasks import fetch as fetching

from . import _console
from ._follow import Follower
from ._play import Play
from ._questions import DISPLAYS


def status(play: Play) -> Verdict:
    play.step("job_info")
    return play.verdict(Expect.ANY)


def diagnose(play: Play) -> Verdict:
    play.step("_job_stacks")
    return play.verdict(Expect.DIAGNOSIS)


def logs(play: Play, *, follow: bool) -> Verdict:
    if play.variables.read("logs_dest"):
        play.step("job_logs")
        return play.verdict(Expect.LOGS)
    found = status(play)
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
    found = status(play)
    if found.job is None or not found.job.state.active:
        return play.verdict(Expect.SUCCEEDED)
    return Follower(play, found.job).show_until_the_end()


def stop(play: Play) -> Verdict:
    with _console.busy(lambda: "Waiting for the ranks to end"):
        play.step("job_stop")
    return play.verdict(Expect.ENDED)


def clean(play: Play) -> Verdict:
    seen = play.step("job_info")
    verdict = play.verdict(Expect.REMOVABLE)
    if verdict.error or verdict.job is None:
        return verdict
    is_partial = any(node["state"] == "unreachable" for node in verdict.result["nodes"])
    done = play.step("job_clean", [host for host in seen if "exists" in seen[host]], keep_stop=is_partial)
    return replace(verdict, text="", error="\n".join(result["msg"] for result in done.values() if "msg" in result))


def report(play: Play) -> Verdict:
    play = play.on(report_to_node=False)
    play.step("job_digest")
    written = unseal(play.once("job_report", registered=play.registered))
    verdict = play.verdict(Expect.ANY)
    return verdict if verdict.error or not written else replace(verdict, text=written.text)


def compare(plays: Sequence[Play]) -> Verdict:
    from ansible_collections.muster.train.plugins.plugin_utils._report import file, jobs  # noqa: PLC0415 - only a report pays for it

    if len(plays) > jobs.MOST_JOBS:
        raise Refusal(f"a report compares {jobs.MOST_JOBS} jobs at most", "Name fewer.")
    found = []
    for play in plays:
        play.step("job_digest")
        verdict = play.verdict(Expect.ANY)
        if verdict.error or verdict.job is None:
            return verdict
        found.append((verdict.job, play.answers))
    variables, name = plays[0].variables, "jobs-report.html"
    page = jobs.render(found, read_secrets(variables).values())
    path = file.write_page(page, variables.read("report_file") or name, name, check_mode=False)
    return Verdict({"jobs": [job.as_result() for job, _answers in found]}, f"Report: {path}")


def fetch(play: Play) -> Verdict:
    from rich.console import Console  # noqa: PLC0415 - only this verb pays for it
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn  # noqa: PLC0415

    with _console.busy(lambda: "Listing and comparing the files"):
        play.call(fetching.list_output)
        listed = fetching.Fetch(play.answers)
        play.call(lambda task: fetching.compare(task, listed))
    known = fetching.Fetch(play.answers)
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    is_shown = _console.is_terminal(sys.stderr)
    progress = Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_shown)
    with DISPLAYS.shown(progress):
        whole = progress.add_task("", total=sum(each.file.size for own in known.wanted.values() for each in own))
        copied = play.call(lambda task: fetching.copy(task, known, lambda size: progress.advance(whole, size)))
    _console.say("\n".join(answer.text for answer in play.answers if answer.text))
    verdict = play.verdict(Expect.ANY)
    files = [path for result in copied.values() for path in result.get("files", ())]
    return verdict if verdict.error else Verdict({**verdict.result, "files": files}, "")


def preflight(play: Play) -> Verdict:
    with _console.busy(lambda: "Checking the nodes"):
        inspected = play.step("node_info", listen=True)
        plan = play.once("preflight_plan", registered=play.registered)
        play.step("preflight_probe", do="connect", after=[plan])
        play.step("preflight_probe", do="stop_listening", each=lambda host: {"after": [inspected[host]]})
        hosts = plan.get("all_reduce", [])
        started = play.step(
            "preflight_probe", hosts, do="start_all_reduce", each=lambda host: {"after": [inspected[host], plan]}
        )
        play.step(
            "preflight_probe",
            hosts,
            do="await_all_reduce",
            each=lambda host: {"after": [inspected[host], plan, started[host]]},
        )
    judged = play.once("preflight_result", registered=play.registered)
    if "job" not in judged:
        raise Refusal(judged["cause"]["summary"], judged["cause"]["remedy"])
    return Verdict(judged["job"], "", judged["error"] and "The nodes are not ready.")
