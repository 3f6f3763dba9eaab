"""The variables of a job that runs in an image. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._job.image import Mount
from ...module_utils._job.model import Refusal
from ...module_utils._operations.check import Probe
from .._variables import convert

_APPTAINER_IMAGE = re.compile(r"[/~.].*|.*\.(sif|simg)|[a-z]+://.*|(docker|oci)-(archive|daemon):.*")
_OURS_IN_DOCKER = ("--name", "--detach", "-d", "--rm", "--restart", "--tty", "-t", "-it", "-ti", "--interactive", "-i")


def _mounts(value: Any) -> tuple[str, ...]:
    """Text is split at commas and line ends alone, since a path may have spaces."""
    is_list = isinstance(value, list) or convert.text(value).startswith("[")
    items = convert.words(value) if is_list else re.split(r"[,\n]", convert.text(value))
    texts = tuple(filter(None, map(str.strip, items)))
    for text in texts:
        Mount.parse(text)
    return texts


def _image(value: Any) -> str:
    if convert.text(value).startswith("-") or not convert.text(value).isprintable():
        raise ValueError("the name, path or URI of an image")
    return convert.text(value)


VARIABLES: dict[str, convert.Converter] = {
    "job_image": _image,
    "job_image_archive": convert.text,
    "job_runtime": convert.choice(("docker", "apptainer")),
    "job_mounts": _mounts,
    "job_runtime_args": convert.words,
}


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


def image_notes(probes: Sequence[Probe]) -> tuple[str, ...]:
    hosts: dict[str, dict[str, list[str]]] = {}
    for probe in probes:
        if probe.image and probe.image.identity:
            hosts.setdefault(probe.settings.image, {}).setdefault(probe.image.identity, []).append(probe.view.host)
    return tuple(
        f"The nodes have different images under the name {name}: "
        + "; ".join(f"{identity[:12]} on {', '.join(where)}" for identity, where in versions.items())
        + ". Pull or copy it again, or name it by its digest."
        for name, versions in hosts.items()
        if len(versions) > 1
    )
