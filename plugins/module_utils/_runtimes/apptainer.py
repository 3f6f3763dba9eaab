"""`job_runtime: apptainer`. Its containers are plain descendants of the keeper, so they need no release."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from types import MappingProxyType
from typing import Iterable

from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.image import Image, Mount
from .._job.model import Refusal
from .._job.placeholders import expand_path
from .._job.plan import NodePlan
from .._node.asking import call
from .base import PULL_SECONDS
from .container import Container, complaint, mount_option

_URI = re.compile(r"[a-z]+://|(docker|oci)(-archive|-daemon)?:")
_HOST_LIBRARIES = "/.singularity.d/libs"
"""Where `--nv` puts the driver's libraries."""
# Apptainer puts the folder that one of these names before the path that it is told to pull to.
_PULL_FOLDERS = ("APPTAINER_PULLDIR", "APPTAINER_PULLFOLDER", "SINGULARITY_PULLDIR", "SINGULARITY_PULLFOLDER")
_SIF_MAGIC, _SIF_UUID = slice(32, 41), slice(48, 64)


class Apptainer(Container):
    name = "apptainer"
    borrows_workdir = True
    # The home folder is mounted, and its Python packages would hide the image's.
    variables = MappingProxyType({"PYTHONNOUSERSITE": "1"})

    def enter(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        return self._exec(plan, self._image(plan), self._mounts(plan, folder))

    def environ(self, plan: NodePlan) -> dict[str, str]:
        environ = environment(runtime=self.variables, plan=super().environ(plan))
        if "LD_LIBRARY_PATH" in environ:
            environ["LD_LIBRARY_PATH"] += f":{_HOST_LIBRARIES}"
        return environ

    def _run(self, plan: NodePlan, folder: JobFolder, image: Image, mounts: Iterable[Mount]) -> tuple[str, ...]:
        return self._exec(plan, image, mounts, "--cleanenv")

    def _exec(self, plan: NodePlan, image: Image, mounts: Iterable[Mount], *options: str) -> tuple[str, ...]:
        return (
            *(_program(plan), "exec", "--pwd=/", *options),
            *(["--nv"] if image.has_gpus else []),
            *map(mount_option, mounts),
            *plan.runtime_args,
            image.reference,
        )

    def _obtain(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> Image:
        program, home = _program(plan), plan.site.home
        if not _URI.match(plan.image):
            path = expand_path(plan.image.replace("@{", "@@{"), {}, "job_image", home, plan.site.source_dir or home)
            if not os.path.exists(path):
                remedy = "Copy it there, or give job_image as a URI such as docker://NAME:TAG."
                raise Refusal(f"the image {path} was not found", remedy)
            return Image(path, _identity(path))
        cache = plan.site.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
        chosen = next(filter(None, map(plan.site.environ.get, _PULL_FOLDERS)), f"{cache}/muster/images")
        path = f"{os.path.join(home, chosen)}/{hashlib.sha256(os.fsencode(plan.image)).hexdigest()[:16]}.sif"
        if not os.path.exists(path) and not check_mode:
            _pull(program, plan, path)
        return Image(path, present=os.path.exists(path))


def _program(plan: NodePlan) -> str:
    for name in ("apptainer", "singularity"):
        found = shutil.which(name, path=plan.site.environ.get("PATH"))
        if found:
            return found
    raise Refusal("neither apptainer nor singularity was found", "Install one, or load its module in job_setup.")


def _pull(program: str, plan: NodePlan, path: str) -> None:
    """By way of a rename, since nodes that share a home pull side by side."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.urandom(6).hex()}.new"
    environ = {name: value for name, value in plan.site.environ.items() if name not in _PULL_FOLDERS}
    try:
        done = call([program, "pull", draft, plan.image], environ, PULL_SECONDS)
        if done.returncode:
            summary = f"the image {plan.image} cannot be pulled: {complaint(done)}"
            raise Refusal(summary, "Correct job_image, log in to its registry there, or copy a SIF to the node.")
        if not os.path.exists(path):
            os.rename(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _identity(path: str) -> str:
    """Each build of a SIF gets a UUID, which its copies keep."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        header = file.read(_SIF_UUID.stop)
        return header[_SIF_UUID].hex() if header[_SIF_MAGIC] == b"SIF_MAGIC" else ""
    return ""
