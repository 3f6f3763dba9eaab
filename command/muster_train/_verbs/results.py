"""The verbs for what a job has produced."""

from __future__ import annotations

from collections.abc import Sequence

import click

from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from .. import _console
from .base import NAME, NAMES, Call, verb


@verb("report_file", "report_pattern")
@NAMES
def report(call: Call, names: Sequence[str]) -> Verdict:
    """Write one HTML page about a job, or one that compares several. NAME:N is launch N of a job.

    \b
        muster report run1:1 run1:2 run2 -o runs.html
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import report as flows  # noqa: PLC0415 - only a report pays for it

    play = call.about(names[0].partition(":")[0] if names else None).on(report_to_node=False)
    is_comparison = len(set(names)) > 1 or any(":" in name for name in names)
    return flows.report((play.on(report_compare=play.session.untemplated([*names])) if is_comparison else play).crew())


@verb("ls_earlier")
@NAME
@click.argument("path", required=False)
def ls(call: Call, name: str | None, path: str | None) -> Verdict:
    """List what a job has written, with sizes and hosts.

    \b
        muster ls run1 out
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import files  # noqa: PLC0415 - few verbs pay for it

    play = call.about(name)
    with _console.busy():
        return files.ls((play.on(ls_path=play.session.untemplated(path)) if path else play).crew())


@verb()
@NAMES
def du(call: Call, names: Sequence[str]) -> Verdict:
    """Show the disk use of each job and node.

    \b
        muster du
        muster du run1 run2
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import files  # noqa: PLC0415 - as above

    checked = [call.about(name).variables.read("job_name") for name in names]
    with _console.busy():
        return files.du(call.about(None).on(job_name="").crew(), checked)


@verb("fetch_dest", "fetch_earlier")
@NAME
@click.argument("path", required=False)
def fetch(call: Call, name: str | None, path: str | None) -> Verdict:
    """Copy PATH, or all that a job has written, to this machine.

    \b
        muster fetch run1 checkpoint-500 -o results
    """
    call.on_interrupt = "The same command goes on where this one stopped."
    play = call.about(name)
    from .. import _managing  # noqa: PLC0415 - only this verb pays for it

    return _managing.fetch(play.on(fetch_path=play.session.untemplated(path)) if path else play)
