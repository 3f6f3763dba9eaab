"""The variables of a job that runs in an image. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._job.model import Refusal

_APPTAINER_IMAGE = re.compile(r"[/~.].*|.*\.(sif|simg)|[a-z]+://.*|(docker|oci)-(archive|daemon):.*")
_OURS_IN_DOCKER = ("--name", "--detach", "-d", "--rm", "--restart", "--tty", "-t", "-it", "-ti", "--interactive", "-i")


def choose_runtime(fields: Mapping[str, Any]) -> str:
    """Empty for the plain host. `job_runtime` alone is harmless: an inventory may say what its nodes have."""
    image = fields.get("image")
    if not image:
        for name in ("mounts", "runtime_args", "image_archive"):
            if fields.get(name):
                raise Refusal(f"job_{name} is set, but job_image is not", "Name the image, or unset it.")
        return ""
    runtime: str = fields.get("runtime") or ("apptainer" if _APPTAINER_IMAGE.fullmatch(image) else "docker")
    if runtime == "apptainer" and fields.get("image_archive"):
        raise Refusal("job_image_archive is for Docker", "For Apptainer, give job_image as docker-archive:PATH.")
    if runtime == "docker" and _APPTAINER_IMAGE.fullmatch(image):
        raise Refusal(f"Docker cannot run {image}", "Give job_image as NAME:TAG, or set job_runtime=apptainer.")
    for word in fields.get("runtime_args", ()) if runtime == "docker" else ():
        if word.partition("=")[0] in _OURS_IN_DOCKER:
            raise Refusal(f"job_runtime_args has {word}, but the keeper runs the container itself", "Leave it out.")
    return runtime
