"""What Docker and Apptainer have in common: all of a node's starters run in one container, which sees the job's folder.

So the shims reach their keeper as on a plain host, and no variable or secret passes through the runtime.
"""

from __future__ import annotations

import csv
import io
import json
import os
import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Iterable, Mapping, Sequence

from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.image import Image, Lookup, Mount, is_within, on_host
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._job.source import Imports
from .._node import gpus, import_roots
from .._node.asking import call
from .._node.processes import TREE_VARIABLE
from . import image_lookup
from .base import Runtime, Starter

# These describe the host's software, and would hide or break the image's.
_OF_THE_HOST = re.compile(
    r"\w*PATH|LD_\w+|PYTHONHOME|VIRTUAL_ENV\w*|_*CONDA_\w+|CUDA_(HOME|ROOT)|HOME|TMPDIR|ENV|BASH_.*"
    r"|(DOCKER|APPTAINER|SINGULARITY)\w+"
)
# The plan leaves these to the node's own environment where that has them.
_OF_THE_HARDWARE = re.compile(r"(NCCL|GLOO|TP|UCX|FI|SLURM)_\w+|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER")
_FIND_PACKAGES = ("PYTHONPATH", "PYTHONNOUSERSITE")


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    """The line that says why a runtime failed."""
    lines = [line.strip() for line in done.stderr.decode(errors="replace").splitlines()]
    telling = [line for line in lines if line and not re.match(r"(See|Run) '|INFO:|WARNING:|time=", line)]
    return telling[-1][:600].rstrip(".") if telling else f"it exited with {done.returncode}"


def mount_option(mount: Mount) -> str:
    """Both runtimes read the value as a line of CSV."""
    line = io.StringIO()
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    csv.writer(line, lineterminator="").writerow([*fields, *(["readonly"] if mount.read_only else [])])
    return f"--mount={line.getvalue()}"


class Container(Runtime, ABC):
    name: str
    borrows_workdir = False
    """Whether a working directory that only the host has is mounted."""
    variables: Mapping[str, str] = MappingProxyType({})
    """What the runtime gives the ranks, unless the job has its own."""
    _found: Image | None = None

    @abstractmethod
    def _obtain(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> Image:
        """Find the image on this node, and pull it if it is missing."""

    @abstractmethod
    def _run(self, plan: NodePlan, folder: JobFolder, image: Image, mounts: Iterable[Mount]) -> tuple[str, ...]:
        """The words before a command that is to run in the image."""

    def _remedy(self, said: str) -> str:
        return "Check job_image, job_mounts and job_runtime_args. The image needs /bin/sh."

    def find_image(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> Image:
        for mount in plan.mounts:
            if not os.path.exists(mount.source) and mount.source != os.path.normpath(plan.output_dir):
                summary = f"{mount.source}, to be mounted at {mount.target}, was not found"
                raise Refusal(summary, "Create it there, or correct its path.")
        image = replace(self._obtain(plan, folder, check_mode=check_mode), has_gpus=bool(gpus.of_job(plan.environ)))
        if not image.present:
            return image
        if not (plan.settings.workdir or plan.site.source_dir):
            plan = replace(plan, workdir=image.workdir or plan.workdir)
        venv, program = plan.site.venv, plan.command[0]
        likely = ["python3", "python", "bash", "torchrun", plan.binder]
        names = [*filter(None, likely), *plan.command[:2], os.path.join(".", program)]
        found = self._look_inside(plan, image, names)
        if self.borrows_workdir and _is_only_on_host(plan, found):
            image = replace(image, lacks_workdir=True)
            found = self._look_inside(plan, image, names)
        is_made_later = os.path.normpath(plan.output_dir) == os.path.normpath(on_host(plan.workdir, plan.mounts))
        if not found.has_workdir and not is_made_later and plan.workdir != image.workdir:
            summary = f"the working directory {plan.workdir} was not found in {plan.image}"
            raise Refusal(summary, "Add it to job_mounts, or correct job_workdir.")
        if venv and not found.has_venv:
            raise Refusal(f"the venv {venv} was not found in {plan.image}", "Mount it, or correct or unset job_venv.")
        if not found.has_python:
            summary = f"{plan.image} has no Python 3.8 or later, with ctypes, on its PATH"
            raise Refusal(summary, "Add one to the image, or name its place in job_venv.")
        activated = {"PATH": found.path, "CONDA_PREFIX" if found.is_conda else "VIRTUAL_ENV": venv}
        image = replace(image, imports=self._imports(plan, image, found), packages=found.python.packages)
        return replace(
            image, environ=activated if venv else {}, lookups=found.lookups, has_torch=bool(found.python.torch)
        )

    def check(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> dict[str, Any]:
        self._found = plan.site.image or self.find_image(plan, folder, check_mode=check_mode)
        return {}

    def program(self, name: str, plan: NodePlan) -> str | None:
        return self._look_up(name, plan).program or None

    def has_file(self, path: str, plan: NodePlan) -> bool:
        return self._look_up(path, plan).is_file

    def first_line(self, program: str, plan: NodePlan) -> str:
        known = self._image(plan).lookups.values()
        of_the_source = super().first_line(program, plan) if self.is_barred(program, plan) else ""
        return next((lookup.first_line for lookup in known if lookup.program == program), of_the_source)

    def is_barred(self, path: str, plan: NodePlan) -> bool:
        is_shipped = bool(plan.site.source_dir) and is_within(os.path.join(plan.workdir, path), plan.site.source_dir)
        return is_shipped and super().is_barred(path, plan)

    def starts_ranks(self, program: str, plan: NodePlan) -> bool:
        return self._look_up(program, plan).starts_ranks

    def has_torch(self, python: str, plan: NodePlan) -> bool:
        return self._image(plan).has_torch

    def shim(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        return (*self._python(plan), folder.shim)

    def environ(self, plan: NodePlan) -> dict[str, str]:
        site = plan.site
        carried = {
            name: value
            for name, value in site.environ.items()
            if _OF_THE_HARDWARE.fullmatch(name) or (name in site.exported and not _OF_THE_HOST.fullmatch(name))
        }
        return environment(carried=carried, image=self._image(plan).environ, plan=plan.env)

    def around(self, plan: NodePlan, folder: JobFolder) -> tuple[str, ...]:
        return self._run(plan, folder, self._image(plan), self._mounts(plan, folder))

    def start_dir(self, plan: NodePlan) -> str:
        return "/"

    def start_environ(self, plan: NodePlan) -> dict[str, str]:
        return dict(plan.site.environ)

    def wrap(self, starters: list[Starter], plan: NodePlan, folder: JobFolder) -> list[Starter]:
        lines = [shlex.join([*map("=".join, starter.env.items()), *starter.argv]) for starter in starters]
        run = self.around(plan, folder)
        environ = json.dumps(environment(plan=self.environ(plan), keeper={TREE_VARIABLE: folder.root}))
        return [Starter(self.name, (*run, *self._python(plan), folder.entry, *lines), input=environ.encode())]

    def _mounts(self, plan: NodePlan, folder: JobFolder) -> list[Mount]:
        own = [Mount(path, path) for path in (folder.root, plan.site.snapshot) if path]
        return _distinct([*own, *_implied_mounts(plan, self._image(plan)), *plan.mounts])

    def _python(self, plan: NodePlan) -> tuple[str, ...]:
        # No bytecode: the image's user may be root, and the keeper's code must stay the job owner's to remove.
        return (self.program("python3", plan) or self.program("python", plan) or "python3", "-ISB", "-Xutf8")

    def _image(self, plan: NodePlan) -> Image:
        self._found = plan.site.image or self._found or self.find_image(plan, plan.folder, check_mode=False)
        return self._found

    def _look_up(self, name: str, plan: NodePlan) -> Lookup:
        image, name = self._image(plan), plan.installed(name)
        if not image.present:
            return Lookup(name, is_file=True)
        if name not in image.lookups:
            image.lookups.update(self._look_inside(plan, image, [name]).lookups)
        return image.lookups[name]

    def _imports(self, plan: NodePlan, image: Image, found: image_lookup.Found) -> Imports:
        words = import_roots.question(plan.site.source_dir)
        if not words:
            return Imports()
        python = found.lookups["python3"].program or found.lookups["python"].program
        return import_roots.read_answer(self._call_inside(plan, image, [python, *words]).stdout)

    def _call_inside(self, plan: NodePlan, image: Image, words: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
        """With the job's own options, so that whatever the runtime dislikes about them shows before the launch."""
        source = [Mount(plan.site.source_dir, plan.site.source_dir)] if plan.site.source_dir else []
        mounts = [
            replace(mount, target=plan.installed(mount.target))
            for mount in _distinct([*source, *_implied_mounts(plan, image), *plan.mounts])
            if os.path.exists(mount.source)
        ]
        own = {**self.variables, **plan.env}
        if given := [f"{name}={own[name]}" for name in _FIND_PACKAGES if name in own]:
            words = ["env", *given, *words]
        argv = (*self._run(plan, plan.folder, image, mounts), *(plan.installed(word) for word in words))
        return call(argv, plan.site.environ, plan.settings.start_timeout)

    def _look_inside(self, plan: NodePlan, image: Image, names: Sequence[str]) -> image_lookup.Found:
        words = image_lookup.command(plan.workdir, plan.site.venv, plan.env.get("PATH", ""), names)
        done = self._call_inside(plan, image, words)
        found = image_lookup.parse(done.stdout)
        if found is None:
            said, detail = complaint(done), done.stderr.decode(errors="replace")[-2000:].strip()
            summary = f"{self.name} cannot run {plan.image}: {said}"
            raise Refusal(summary, self._remedy(detail), detail=detail if "\n" in detail else "")
        return found


def _is_only_on_host(plan: NodePlan, found: image_lookup.Found) -> bool:
    """The image may have a folder of that name all the same, if only because something is mounted below it."""
    script = next((word for word in plan.command[:2] if os.path.isfile(os.path.join(plan.workdir, word))), "")
    lookup = found.lookups.get(script)
    holds_a_mount = any(is_within(path, plan.workdir) for path in (plan.output_dir, plan.folder.root))
    is_lacking = not found.has_workdir or (not lookup.is_file if lookup else holds_a_mount)
    return bool(plan.settings.workdir) and plan.workdir != "/" and os.path.isdir(plan.workdir) and is_lacking


def _implied_mounts(plan: NodePlan, image: Image) -> list[Mount]:
    workdir = plan.workdir if image.lacks_workdir else ""
    pycache = plan.env["PYTHONPYCACHEPREFIX"] if plan.settings.options.get("pycache_enabled") else ""
    folders = [Mount(path, path) for path in map(os.path.normpath, filter(None, (plan.output_dir, pycache, workdir)))]
    data = os.path.normpath(plan.env["MUSTER_DATA"]) if plan.stage_source else ""
    inputs = [path for path in plan.after_dirs if os.path.isdir(path) and not is_within(path, plan.output_dir)]
    return [*folders, *(Mount(path, path, read_only=True) for path in (plan.binder, data, *inputs) if path)]


def _distinct(mounts: Iterable[Mount]) -> list[Mount]:
    """The last for each target, and parents first, since a later mount hides what lies below it."""
    return sorted({mount.target: mount for mount in mounts}.values(), key=lambda mount: mount.target)
