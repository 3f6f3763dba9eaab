"""The verbs that show what runs."""

from __future__ import annotations

import click

from ansible_collections.muster.train.plugins.plugin_utils._flows import manage
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from .. import _overview
from .base import NAME, PATIENCE, Call, verb


@verb(rare=["status_limit"])
@click.option("-a", "--all", "everything", is_flag=True, help="Also those that have ended.")
@PATIENCE
def ps(call: Call, everything: bool, patience: float) -> Verdict:
    """List the jobs that run or wait.

    \b
        muster ps --all --json
    """
    return _overview.ps(call.about(None), patience, everything=everything)


@verb()
@PATIENCE
def nodes(call: Call, patience: float) -> Verdict:
    """Show each node's GPUs, and who holds them.

    \b
        muster nodes --limit 'gpu*'
    """
    return _overview.nodes(call.about(None), patience)


@verb()
@click.option("--interval", type=click.FloatRange(0.5), default=2, show_default=True, help="Seconds between views.")
@PATIENCE
def top(call: Call, patience: float, interval: float) -> Verdict:
    """Show jobs and GPUs live.

    \b
        muster top --interval 5
    """
    return _overview.top(call.about(None), patience, None if call.as_json else interval)


@verb()
@NAME
def status(call: Call, name: str | None) -> Verdict:
    """Show a job's nodes, attempts and progress.

    \b
        muster status run1
    """
    return manage.status(call.about(name).crew())


@verb()
@NAME
def diagnose(call: Call, name: str | None) -> Verdict:
    """Name the rank that is hung or slow, and show where each rank is.

    \b
        muster diagnose run1
    """
    return manage.diagnose(call.about(name).crew())


@verb("logs_lines", "logs_rank", "logs_host", "logs_attempt", "logs_times", "logs_dest", reports=False)
@NAME
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has ended.")
def logs(call: Call, name: str | None, follow: bool) -> Verdict:
    """Show the output of a job's ranks.

    \b
        muster logs -f --rank 0 run1
    """
    from .. import _managing  # noqa: PLC0415 - only this verb pays for it

    return _managing.logs(call.about(name), follow=follow)


@verb("wait_timeout")
@NAME
def wait(call: Call, name: str | None) -> Verdict:
    """Follow a job to its end, and fail unless it succeeded.

    \b
        muster wait run1 && muster fetch run1
    """
    from .. import _managing  # noqa: PLC0415 - only this verb pays for it

    return _managing.wait(call.about(name))
