"""Deploy the script that binds each rank to its GPU, cores and memory."""

from __future__ import annotations

import os
from typing import Any, Mapping

from .base import Machine, Outcome, StepError, absolute, read, write


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    script = absolute(params["path"], "binder_path")
    mark = script.with_name(f".{script.name}.muster")
    facts = {"path": str(script)}
    if params["state"] == "absent":
        ours = mark.exists()
        if ours and not machine.check:
            write(script, None)
            write(mark, None)
        return Outcome(ours, f"{script} is removed." if ours else "Nothing to undo.", facts)

    if not (params["content"] or "").startswith("#!"):
        raise StepError("The binder does not start with #!, so no rank could run it. Correct binder_source.")
    if read(script) == params["content"] and os.access(script, os.X_OK):
        return Outcome(False, str(script), facts)
    # The mark is written first and read last, so nodes that share a home never take each other's file for a user's.
    if os.path.lexists(script) and not mark.exists():
        raise StepError(f"{script} exists, and was not deployed by this role. Move it away, or set binder_path.")
    if not machine.check:
        write(mark, f"muster.train deployed {script.name}, and may replace or remove it.\n")
        write(script, params["content"], 0o755)
    return Outcome(True, str(script), facts)
