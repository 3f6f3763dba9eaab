"""`job_runtime: docker`. Its containers are the engine's children and not the keeper's, so they are owned by label."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import pwd
from typing import Any, Iterable, Mapping

from .._job.environment import environment
from .._job.folder import JobFolder, make_private, write_durably
from .._job.image import Image, Mount, is_within
from .._job.model import Refusal
from .._job.plan import NodePlan
from .._job.settings import Settings
from . import docker_options as options
from .container import Container, mount_option
from .docker_client import Client

_RDMA_DEVICES = "/dev/infiniband"


class Docker(Container):
    name = "docker"

    def check(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> dict[str, Any]:
        shared = [plan.site.source_dir or folder.root, *(mount.source for mount in self._mounts(plan, folder))]
        for variable, path in (("job_done_file", plan.done_file), ("job_progress_file", plan.progress_file)):
            if path and not any(is_within(path, source) for source in shared):
                summary = f"{variable} is {path}, which the keeper cannot see from outside the container"
                raise Refusal(summary, "Put it under @{MUSTER_OUTPUT} or one of job_mounts.")
        return super().check(plan, folder, check_mode=check_mode)

    def equip(self, plan: NodePlan, folder: JobFolder) -> None:
        make_private(folder.container_home)
        write_durably(folder.container_client, Client.find(plan.site.environ).dumps())

    def environ(self, plan: NodePlan) -> dict[str, str]:
        own = {}
        devices = self._devices(plan, self._image(plan))
        if devices and not options.overrides(plan.runtime_args, "--gpus"):
            # The container has these alone, and numbers them from 0.
            own["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(devices))))
        return environment(runtime=_account(plan), plan=super().environ(plan), process=own)

    def rank_limits(self, plan: NodePlan) -> list[tuple[int, int, int]]:
        """The engine sets them, which can go above this user's own."""
        return []

    def release(self, settings: Settings, folder: JobFolder) -> None:
        with contextlib.suppress(Refusal):
            Client.load(folder.container_client).remove(options.label(folder))

    def _obtain(self, plan: NodePlan, folder: JobFolder, *, check_mode: bool) -> Image:
        client = Client.find(plan.site.environ)
        found = client.inspect(plan.image, plan.settings.start_timeout)
        if found is None and plan.image_archive and not os.path.isfile(plan.image_archive):
            raise Refusal(f"{plan.image_archive} was not found", "Copy it there, or correct job_image_archive.")
        if found is None and check_mode:
            return Image(plan.image, present=False)
        if found is None:
            client.fetch(plan.image, plan.image_archive)
            found = client.inspect(plan.image, plan.settings.start_timeout)
        if found is None:
            summary = f"{plan.image_archive or 'the registry'} did not yield the image {plan.image}"
            raise Refusal(summary, "Give job_image the name under which it was saved.")
        workdir = (found.get("Config") or {}).get("WorkingDir") or folder.container_home
        return Image(found["Id"], _identity(found), workdir=workdir)

    def _run(self, plan: NodePlan, folder: JobFolder, image: Image, mounts: Iterable[Mount]) -> tuple[str, ...]:
        defaults = [
            *options.FOR_TRAINING,
            f"--user={plan.site.uid}:{os.getgid()}",
            *options.ulimits(plan.settings.ulimits),
            *([options.gpus(self._devices(plan, image))] if image.has_gpus else []),
            *([f"--device={_RDMA_DEVICES}"] if os.path.isdir(_RDMA_DEVICES) else []),
        ]
        if options.overrides(plan.runtime_args, "--user"):
            # Or torchrun would leave files there that the job's owner cannot clean.
            defaults.append(f"--tmpfs={folder.attempt_dir(plan.attempt)}/torchrun")
        return (
            *(Client.find(plan.site.environ).program, "run", "--rm", "--interactive"),
            f"--name={options.NAME_PREFIX}{plan.settings.name}-{os.urandom(4).hex()}",
            f"--label={options.label(folder)}",
            *(f"--group-add={group}" for group in sorted({*os.getgroups()} - {os.getgid()})),
            *map(mount_option, mounts),
            *options.merge(defaults, plan.runtime_args),
            image.reference,
        )

    def _remedy(self, said: str) -> str:
        if "rlimit" in said:
            return "This engine may not grant these limits. Name lower ones in job_ulimits, or none with {}."
        if "could not select device driver" in said or "nvidia-container" in said:
            return "Install or repair the NVIDIA Container Toolkit there, or set job_gpus to none."
        return super()._remedy(said)

    @staticmethod
    def _devices(plan: NodePlan, image: Image) -> list[str]:
        """Empty for all."""
        visible = plan.environ.get("CUDA_VISIBLE_DEVICES", "") if image.has_gpus else ""
        return [name for name in map(str.strip, visible.split(",")) if name]


def _identity(image: Mapping[str, Any]) -> str:
    """Its files and variables. The id will not do: it depends on which image store an engine uses."""
    contents = [(image.get("RootFS") or {}).get("Layers"), (image.get("Config") or {}).get("Env")]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


def _account(plan: NodePlan) -> dict[str, str]:
    """The image has no account for this uid. Without a name torch cannot place its cache, nor pip without a home."""
    if options.overrides(plan.runtime_args, "--user"):
        return {}
    name = str(plan.site.uid)
    with contextlib.suppress(KeyError):
        name = pwd.getpwuid(plan.site.uid).pw_name
    return {"USER": name, "LOGNAME": name, "HOME": plan.folder.container_home}
