"""Which runtime runs a job's image. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._job.model import Refusal

_APPTAINER_IMAGE = re.compile(r"[/~.].*|.*\.(sif|simg)|[a-z]+://.*|(docker|oci)-(archive|daemon):.*")


def choose_runtime(fields: Mapping[str, Any]) -> str:
    """Empty for the plain host. `job_runtime` alone is harmless: an inventory may say what its nodes have."""
    image = fields.get("image")
    if not image:
        return ""
    runtime: str = fields.get("runtime") or ("apptainer" if _APPTAINER_IMAGE.fullmatch(image) else "docker")
    if runtime == "docker" and _APPTAINER_IMAGE.fullmatch(image):
        raise Refusal(f"Docker cannot run {image}", "Give job_image as NAME:TAG, or set job_runtime=apptainer.")
    return runtime
