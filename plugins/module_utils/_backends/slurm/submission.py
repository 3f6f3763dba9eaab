"""What the login node leaves on the shared filesystem for a job, and under which names."""

from __future__ import annotations

import contextlib
import json
import os
import time
from dataclasses import dataclass
from typing import Dict, Tuple

from ..._job.codec import decode, encode
from ..._job.folder import JobFolder, host_folder_name, write_durably
from ..._job.model import Launch
from ..._job.settings import Settings


@dataclass(frozen=True)
class Receipt:
    job_id: str
    at: float


@dataclass(frozen=True)
class Submission:
    settings: Settings
    launch: Launch
    """Its one member is the login node. Each attempt's record has the nodes of its own allocation."""
    folder: JobFolder
    code: str
    python: str
    source_dir: str = ""
    has_cpus_per_gpu: bool = False
    """The site has a default for that, which --cpus-per-task would replace."""
    after: Tuple[str, ...] = ()
    """The ids of the Slurm jobs that must succeed first."""

    @classmethod
    def load(cls, root: str) -> Submission:
        with open(f"{root}/submission.json", "rb") as file:
            return decode(cls, json.load(file))

    def save(self) -> None:
        write_durably(f"{self.folder.root}/submission.json", json.dumps(encode(self), indent=1).encode())

    @property
    def script(self) -> str:
        """Slurm shows this path with the job, so the launch's id in it finds the job even if sbatch timed out."""
        return f"{self.folder.root}/job-{self.launch.id}.sbatch"

    @property
    def slurm_log(self) -> str:
        return f"{self.folder.log_root}/slurm.log"

    @property
    def done_file_note(self) -> str:
        return f"{self.folder.root}/done-before-{self.launch.id}"

    @property
    def is_stopped(self) -> bool:
        return os.path.exists(self.folder.stop_marker(self.launch.origin))

    @property
    def has_run(self) -> bool:
        """Slurm opens the log as it starts the batch script."""
        with contextlib.suppress(OSError):
            return os.path.getmtime(self.slurm_log) >= os.path.getmtime(self.script)
        return False

    def node_folder(self, node: str, local_root: str = "") -> JobFolder:
        return JobFolder(local_root, f"{self.folder.log_root}/nodes/{host_folder_name(node)}")

    def local_root_note(self, node: str) -> str:
        """It holds the path of the job's folder on that node's own disk."""
        return f"{self.node_folder(node).log_root}/local-root"

    def note_queued(self, job_id: str) -> None:
        write_durably(self._receipt, json.dumps(encode(Receipt(job_id, time.time()))).encode())

    def receipt(self) -> Receipt | None:
        with contextlib.suppress(OSError, ValueError), open(self._receipt, "rb") as file:
            return decode(Receipt, json.load(file))
        return None

    def keep_secrets(self, secrets: Dict[str, str]) -> None:
        if secrets:
            write_durably(self._secrets, json.dumps(secrets).encode())

    def secrets(self) -> dict[str, str]:
        if not self.settings.secret_env:
            return {}
        with open(self._secrets, "rb") as file:
            return dict(json.load(file))

    def forget_secrets(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._secrets)

    @property
    def _receipt(self) -> str:
        return f"{self.folder.root}/queued-{self.launch.id}"

    @property
    def _secrets(self) -> str:
        return f"{self.folder.root}/secrets-{self.launch.id}"
