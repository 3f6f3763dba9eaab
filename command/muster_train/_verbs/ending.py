"""The verbs that end a job."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ansible_collections.muster.train.plugins.plugin_utils._flows import manage
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from .. import _console
from .base import CHECK, NAMES, Call, verb


@verb("job_force", rare=["job_owner"])
@NAMES
@CHECK
def stop(call: Call, names: Sequence[str]) -> Iterable[Verdict]:
    """Stop jobs for good.

    \b
        muster stop run1 run2
    """
    call.on_interrupt = "A stop that has reached a node holds. muster ps shows what still runs."
    return call.each(names, manage.stop)


@verb("clean_state", "clean_older_than", "clean_output", "job_force", rare=["job_owner"])
@NAMES
@CHECK
def clean(call: Call, names: Sequence[str]) -> Iterable[Verdict]:
    """Remove ended jobs' records, logs and source. What they wrote stays, unless you add --output.

    \b
        muster clean run1 run2
        muster clean --state failed,stopped --older-than 7d --output --check
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import clean as cleaning  # noqa: PLC0415 - only this verb pays for it

    if names or not call.about(None).variables.given(cleaning.SELECTORS):
        return call.each(names, cleaning.clean)
    with _console.busy():
        return [cleaning.clean(call.about(None).on(job_name="").crew())]
