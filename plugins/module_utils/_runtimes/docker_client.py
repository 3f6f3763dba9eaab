"""The `docker` program, for all but running a container."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, Dict, Mapping

from .._job.codec import decode, encode
from .._job.model import Refusal
from .._node import processes
from .._node.asking import call
from .base import PULL_SECONDS
from .container import complaint
from .docker_options import NAME_PREFIX

_REMOVE_SECONDS = 10
_CHOOSE_THE_ENGINE = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")


@dataclass(frozen=True)
class Client:
    program: str
    environ: Dict[str, str]

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> Client:
        program = shutil.which("docker", path=environ.get("PATH"))
        if program is None:
            raise Refusal("docker was not found", "Install Docker there, or set job_runtime=apptainer.")
        return cls(program, dict(environ))

    def dumps(self) -> bytes:
        """Enough for `load` to reach the same engine without running `job_setup` again."""
        chosen = {name: self.environ[name] for name in _CHOOSE_THE_ENGINE if name in self.environ}
        return json.dumps(encode(Client(self.program, chosen))).encode()

    @classmethod
    def load(cls, path: str) -> Client:
        try:
            with open(path, "rb") as file:
                saved = decode(cls, json.load(file))
        except (OSError, ValueError):
            return cls.find(os.environ)
        return cls(saved.program, {**os.environ, **saved.environ})

    def inspect(self, image: str, seconds: float) -> dict[str, Any] | None:
        """None if the engine does not have the image."""
        done = self._call("image", "inspect", image, seconds=seconds)
        if not done.returncode:
            described: dict[str, Any] = json.loads(done.stdout)[0]
            return described
        said = complaint(done)
        if "no such image" in said.lower() or "image not known" in said:  # the latter is Podman's
            return None
        if "permission denied" in said.lower():
            summary = "this user may not use the Docker engine"
            raise Refusal(summary, "Add the user to the group docker, and log in anew.", detail=said)
        if "connect" in said.lower():
            raise Refusal("the Docker engine does not answer", "Start it there, or correct DOCKER_HOST.", detail=said)
        raise Refusal(f"Docker cannot look for the image {image}: {said}", "Correct job_image.")

    def fetch(self, image: str, archive: str) -> None:
        if archive:
            done = self._call("load", "--quiet", f"--input={archive}", seconds=PULL_SECONDS)
            summary, remedy = f"{archive} cannot be loaded", "Write it with docker save."
        else:
            done = self._call("pull", "--quiet", image, seconds=PULL_SECONDS)
            summary = f"the image {image} is missing and cannot be pulled"
            remedy = "Correct job_image, run docker login there, or set job_image_archive."
        if done.returncode:
            raise Refusal(f"{summary}: {complaint(done)}", remedy)

    def remove(self, label: str) -> None:
        """By name as well, since an image that was committed from a job's container passes the label on."""
        listing = ("ps", "--all", "--quiet", f"--filter=label={label}", f"--filter=name=^/?{NAME_PREFIX}")

        def none_left() -> bool:
            found = self._call(*listing, seconds=_REMOVE_SECONDS).stdout.decode().split()
            if found:
                self._call("rm", "--force", "--volumes", *found, seconds=_REMOVE_SECONDS)
            return not found

        processes.wait_until(none_left, _REMOVE_SECONDS)

    def _call(self, *words: str, seconds: float) -> subprocess.CompletedProcess[bytes]:
        return call([self.program, *words], self.environ, seconds)
