"""`job_result_file`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ...module_utils._job.model import Refusal
from .._variables.reader import Variables


def write_result(variables: Variables, result: dict[str, Any]) -> None:
    given = variables.read("job_result_file")
    if not given:
        return
    path = Path(given).expanduser()
    # A pipe or a device, such as /dev/stdout, is written to and not replaced.
    in_place = path.exists() and not path.is_file()
    draft = path if in_place else path.resolve().with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(json.dumps(result, indent=2) + "\n")
        if not in_place:
            draft.replace(path.resolve())
    except OSError as error:
        remedy = "The job is not affected. Correct job_result_file, and run status to get the result."
        raise Refusal(f"cannot write {path} on the controller: {error.strerror}", remedy) from None
