"""Where a report goes on the controller."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._job.folder import write_durably
from ...module_utils._job.model import Refusal


def write_page(page: bytes, where: str, name: str, *, check_mode: bool) -> Path:
    path = Path(where).expanduser().resolve()
    try:
        if where.endswith("/") or path.is_dir():
            path /= name
        if path.exists() and not path.is_file():
            raise Refusal(f"{path} on the controller is not a plain file", "Correct report_file.")
        if not check_mode:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(str(path), page)
    except OSError as error:
        raise Refusal(f"cannot write {path} on the controller: {error.strerror}", "Correct report_file.") from None
    return path
