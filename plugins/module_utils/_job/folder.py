"""Every file name of a job on a node, and the careful ways to write them."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import glob
import os
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator

from .placeholders import expand_path
from .record import Record

if TYPE_CHECKING:
    from socket import socket as Socket  # noqa: N812 - the property has that name

_ATTEMPT = re.compile(r"attempt-([0-9]+)")
STACKS, GPU_SAMPLES = "stacks.json", "gpus.json"
"""Beside a node's log."""
_RESERVE_PARTS, _RESERVE_PART_SIZE = 4, 48 << 10


def make_private(path: str) -> None:
    """Like `makedirs`, whose mode reaches only the last folder."""
    if not os.path.isdir(path):
        make_private(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | os.O_CLOEXEC, 0o600)


def write_durably(path: str, data: bytes) -> None:
    """A reader sees the old content or the new, also after a power cut."""
    draft = f"{path}.{os.getpid()}.new"
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
    with contextlib.suppress(OSError):  # some network filesystems cannot sync a folder
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _place(text: str, variable: str) -> str:
    home = os.path.expanduser("~")
    return os.path.normpath(expand_path(text, os.environ, variable, home, home))


def jobs_dir(state_dir: str) -> str:
    base = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.join(_place(state_dir or f"{base}/muster", "job_state_dir"), "jobs")


def host_folder_name(host: str) -> str:
    return re.sub(r"^\.|[^A-Za-z0-9._-]", lambda match: f"%{match.group().encode().hex()}", host)


@dataclass(frozen=True)
class JobFolder:
    """The host is part of the path because homes are often shared."""

    root: str
    log_root: str

    @classmethod
    def locate(cls, name: str, host: str, state_dir: str = "", log_dir: str = "") -> JobFolder:
        root = os.path.join(jobs_dir(state_dir), name, host_folder_name(host))
        logs = os.path.join(_place(log_dir, "job_log_dir"), name, host_folder_name(host)) if log_dir else root
        return cls(root, logs)

    @property
    def name(self) -> str:
        return os.path.basename(os.path.dirname(self.root))

    def sibling(self, name: str) -> JobFolder:
        """The folder of another job on this host."""
        job, host = os.path.split(self.root)
        root = f"{os.path.dirname(job)}/{name}/{host}"
        return JobFolder(root, root)

    def siblings(self, prefix: str = "") -> list[JobFolder]:
        """Those whose names start like this. In a shared home, some may exist only for other hosts."""
        jobs = os.path.dirname(os.path.dirname(self.root))
        names = os.listdir(jobs) if os.path.isdir(jobs) else []
        return [self.sibling(name) for name in names if name.startswith(prefix)]

    def of_all_hosts(self) -> list[JobFolder]:
        """The job's folders that this node sees. In a shared home, the other hosts' are among them."""
        paths = sorted(glob.glob(f"{glob.escape(os.path.dirname(self.root))}/*"))
        return [JobFolder(path, path) for path in paths]

    @property
    def earlier(self) -> str:
        """What earlier jobs of this name wrote. It is outside the job's folder, since it outlives a clean."""
        job, host = os.path.split(self.root)
        return f"{os.path.dirname(os.path.dirname(job))}/earlier/{self.name}/{host}"

    @property
    def lasting_launches(self) -> str:
        """The records of all jobs' launches on this host. They too outlive a clean."""
        job, host = os.path.split(self.root)
        return f"{os.path.dirname(os.path.dirname(job))}/launches/{host}"

    @property
    def launches(self) -> str:
        return f"{self.root}/launches"

    @property
    def shipped(self) -> str:
        return f"{self.launches}/files"

    def with_logs_of(self, record: Record) -> JobFolder:
        """The log folder is a setting of the launch, which those who manage the job need not know."""
        log = record.node.log
        return JobFolder(self.root, os.path.dirname(os.path.dirname(log))) if log else self

    @property
    def source(self) -> str:
        return f"{self.root}/source"

    def beside(self, digest: str) -> JobFolder:
        """A place for a second snapshot, while runs under Slurm still use the first."""
        return JobFolder(f"{self.root}/source-{digest[:12]}", self.log_root)

    def all_beside(self) -> list[JobFolder]:
        return [JobFolder(path, self.log_root) for path in glob.glob(f"{glob.escape(self.root)}/source-*")]

    @property
    def source_archive(self) -> str:
        """Only release 0.1.0 wrote it."""
        return f"{self.root}/source.tar.gz"

    @property
    def source_manifest(self) -> str:
        return f"{self.root}/source.json"

    @property
    def source_sent(self) -> str:
        """The archive that the snapshot came in, until the launch's record takes it."""
        return f"{self.root}/sent"

    @property
    def source_again(self) -> str:
        """Where a running job's `job_setup` runs again, to undo what the check of another launch has installed."""
        return f"{self.root}/again"

    @property
    def checkpoints(self) -> str:
        return f"{self.root}/checkpoints"

    @property
    def incoming(self) -> str:
        return f"{self.root}/incoming"

    @property
    def code(self) -> str:
        return f"{self.root}/code"

    @property
    def shim(self) -> str:
        return f"{self.code}/muster_node/_keeper/ranks/shim.py"

    @property
    def torchrun_main(self) -> str:
        return f"{self.code}/muster_node/_launchers/torchrun_main.py"

    @property
    def entry(self) -> str:
        return f"{self.code}/muster_node/_runtimes/entry.py"

    @property
    def container_home(self) -> str:
        return f"{self.root}/home"

    @property
    def container_client(self) -> str:
        return f"{self.root}/docker.json"

    @property
    def socket(self) -> str:
        return f"{self.root}/ranks.sock"

    @property
    def door(self) -> str:
        """The socket for `exec`, `shell` and `debug`."""
        return f"{self.root}/door.sock"

    @property
    def warm_socket(self) -> str:
        return f"{self.root}/warm.sock"

    @property
    def probe(self) -> str:
        """The folder that goes on a rank's PYTHONPATH."""
        return f"{self.code}/muster_node/_keeper/health/in_rank"

    @property
    def xid_reader(self) -> str:
        return f"{self.code}/muster_node/_keeper/health/xids.py"

    @property
    def probe_socket(self) -> str:
        return f"{self.root}/probes.sock"

    def bind(self, sock: Socket, path: str) -> None:
        """By way of the open folder, since a socket's path has about a hundred bytes at most."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        folder = os.open(self.root, os.O_PATH)
        try:
            sock.bind(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
        finally:
            os.close(folder)

    @property
    def mpi(self) -> str:
        """The key and the scripts of an mpirun job, while it runs."""
        return f"{self.root}/mpi"

    @property
    def keeper_log(self) -> str:
        """Empty, unless the keeper itself has failed."""
        return f"{self.root}/keeper.log"

    def lay_up_reserve(self) -> None:
        """Set room aside, so that a stop and a verdict can be recorded after the job has filled the disk."""
        make_private(self.root)
        for part in range(_RESERVE_PARTS):
            path = f"{self.root}/reserve-{part}"
            if not os.path.exists(path) or os.path.getsize(path) < _RESERVE_PART_SIZE:
                with open(path, "wb", opener=open_private) as file:
                    file.write(os.urandom(_RESERVE_PART_SIZE))  # zeros would take no room where files are compressed

    def draw_on_reserve(self) -> bool:
        """Whether any of it was left."""
        for part in range(_RESERVE_PARTS):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self.root}/reserve-{part}")
                return True
        return False

    @property
    def claim_path(self) -> str:
        return f"{self.root}/claim.json"

    @property
    def queued_path(self) -> str:
        return f"{self.root}/queued.json"

    @property
    def journal_path(self) -> str:
        return f"{self.root}/journal"

    @property
    def standby_path(self) -> str:
        return f"{self.root}/standby.json"

    def stop_marker(self, origin: str) -> str:
        return f"{self.root}/stop-{origin}"

    def stops(self) -> tuple[str, ...]:
        prefix = self.stop_marker("")
        return tuple(path[len(prefix) :] for path in glob.glob(f"{glob.escape(prefix)}*"))

    def pending_note(self, launch: str) -> str:
        return f"{self.root}/pending-{launch}"

    def abort_note(self, launch: str) -> str:
        return f"{self.root}/abort-{launch}"

    def attempt_dir(self, attempt: int) -> str:
        return f"{self.root}/attempt-{attempt}"

    def record_path(self, attempt: int) -> str:
        return f"{self.attempt_dir(attempt)}/record.json"

    def results(self, attempt: int) -> str:
        """The engine's own result keys while the attempt runs, if it has any so early."""
        return f"{self.attempt_dir(attempt)}/results.json"

    def log_dir(self, attempt: int) -> str:
        return f"{self.log_root}/attempt-{attempt}"

    def node_log(self, attempt: int) -> str:
        return f"{self.log_dir(attempt)}/node.log"

    def rank_log(self, attempt: int, rank: int) -> str:
        return f"{self.log_dir(attempt)}/rank-{rank}.log"

    def stall_report(self, attempt: int) -> str:
        return f"{self.log_dir(attempt)}/stall.txt"

    def attempts(self) -> list[int]:
        """The attempts that have a record, oldest first."""
        try:
            names = os.listdir(self.root)
        except (FileNotFoundError, NotADirectoryError):
            return []
        numbers = (int(match.group(1)) for match in map(_ATTEMPT.fullmatch, names) if match)
        return sorted(number for number in numbers if os.path.exists(self.record_path(number)))

    def load(self, attempt: int) -> Record:
        with open(self.record_path(attempt), "rb") as file:
            return Record.loads(file.read())

    def save(self, record: Record) -> None:
        make_private(self.attempt_dir(record.attempt))
        write_durably(self.record_path(record.attempt), record.dumps().encode())

    def claim(self, record: Record) -> None:
        """Save a launch's first record twice: the copy still names the keeper if a later record is damaged."""
        write_durably(self.claim_path, record.dumps().encode())
        self.save(record)

    def load_claim(self) -> Record:
        with open(self.claim_path, "rb") as file:
            return Record.loads(file.read())

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Launch, heal, stop and clean take turns under this. A read-only folder needs no lock."""
        with contextlib.ExitStack() as held:
            try:
                make_private(self.root)
                fcntl.flock(held.enter_context(open(f"{self.root}/lock", "ab", opener=open_private)), fcntl.LOCK_EX)
            except OSError as error:
                if error.errno not in (errno.EROFS, errno.EACCES) or os.access(self.root, os.W_OK):
                    raise
            yield


def prune(host_folder: str) -> None:
    """Removes a host's folder and the job's above it, as far as they are empty."""
    with contextlib.suppress(OSError):
        os.rmdir(host_folder)
        os.rmdir(os.path.dirname(host_folder))
