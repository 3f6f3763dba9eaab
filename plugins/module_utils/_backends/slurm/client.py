"""Slurm's commands, and what their output means."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from enum import Enum
from typing import Mapping, Sequence

from ..._job.model import Refusal

_TIMEOUT = 90
_FIELDS = "%i|%T|%r|%j|%o"
_ROW = re.compile(r"([0-9]+)\|([A-Z_]+)\|([^|]*)\|(.*?)\|/.*/job-([0-9a-f-]+)\.sbatch")
_ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT",
}  # fmt: skip
# These would narrow a listing, or change a job in a way that none of our options undoes.
_ALWAYS_DROPPED = re.compile(r"SQUEUE_|SINFO_|SCANCEL_|SACCT_|SBATCH_(ARRAY_INX|CLUSTERS|ERROR|(NO_)?REQUEUE|WAIT)$")


class SlurmError(Refusal):
    def __init__(self, program: str, said: str) -> None:
        lines = [re.sub(rf"^{program}: (error: )?", "", line) for line in said.splitlines() if line.strip()]
        self.said = "; ".join(lines[-4:])[:600] or "it said nothing"
        super().__init__(f"{program} failed: {self.said}", "Check that Slurm answers there (scontrol ping).")


class Fate(Enum):
    """What Slurm has done with a job whose batch script still runs."""

    RUNNING = "running"
    REQUEUED = "requeued"
    TAKEN = "taken"
    """Ended by the time limit, a preemption or a node's failure."""
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Entry:
    job_id: str
    state: str
    reason: str = ""
    name: str = ""
    launch: str = ""

    @property
    def active(self) -> bool:
        return self.state not in _ENDED


@dataclass(frozen=True)
class Queue:
    """The user's jobs that this collection submitted, also ended ones while Slurm remembers them. Oldest first."""

    entries: tuple[Entry, ...]
    asked_at: float

    def of(self, launch: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.launch == launch]


def parse_queue(text: str) -> tuple[Entry, ...]:
    rows = (match.groups() for match in map(_ROW.fullmatch, text.split("\n")) if match)
    entries = [Entry(job, state, "" if why == "None" else why, name, launch) for job, state, why, name, launch in rows]
    return tuple(sorted(entries, key=lambda entry: int(entry.job_id)))


def parse_fate(shown: str, restarts: int) -> tuple[Fate, str]:
    """From `scontrol show job`, with the words for it. While a job's processes end, its state is only COMPLETING."""

    def field(name: str) -> str:
        match = re.search(rf"(?:^|\s){name}=(\S*)", shown)
        return match.group(1) if match else ""

    preempted = field("PreemptTime") not in ("", "None")
    if field("JobState") == "PENDING" or (field("Restarts").isdecimal() and int(field("Restarts")) > restarts):
        return Fate.REQUEUED, "Slurm requeued it"
    if field("JobState") not in ("COMPLETING", *_ENDED):
        return Fate.RUNNING, ""
    if preempted:
        return Fate.TAKEN, "it was preempted"
    why = {"TimeLimit": "it reached its time limit", "NodeDown": "one of its nodes failed"}.get(field("Reason"))
    return (Fate.TAKEN, why) if why else (Fate.CANCELLED, "")


class Slurm:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = {name: value for name, value in environ.items() if not _ALWAYS_DROPPED.match(name)}
        self._cpus_per_gpu: dict[str, bool] = {}
        self._clusters = environ.get("SBATCH_CLUSTERS", "")

    def queue(self) -> Queue:
        asked_at = time.time()
        text = self._run(
            "squeue", f"--user={os.getuid()}", "--all", "--states=all", "--noheader", f"--format={_FIELDS}"
        )
        return Queue(parse_queue(text), asked_at)

    def accounted(self, job_id: str) -> Entry | None:
        """None where the cluster keeps no accounts."""
        try:
            words = self._run("sacct", f"--jobs={job_id}", "--allocations", "-n", "-P", "--format=State").split()
        except Refusal:
            return None
        return Entry(job_id, words[0]) if words and words[0] in _ENDED else None

    def try_out(self, script: str, *options: str) -> str:
        """The partition in which Slurm would run the script some day. Raises if there is none."""
        found = re.search(r" in partition (\S+)", self._run("sbatch", "--test-only", *options, script=script))
        return found.group(1) if found else ""

    def submit(self, path: str, *options: str) -> str:
        said = self._run("sbatch", "--parsable", *options, path)
        match = re.search(r"^([0-9]+)(;.*)?$", said, re.MULTILINE)
        if not match:
            raise SlurmError("sbatch", f"it gave no job id: {said}")
        return match.group(1)

    def cancel(self, job_ids: Sequence[str], *options: str) -> None:
        if job_ids:
            self._run("scancel", "--quiet", *options, *job_ids)

    def fate(self, job_id: str, restarts: int) -> tuple[Fate, str]:
        return parse_fate(self._run("scontrol", "show", "job", job_id), restarts)

    def requeue(self, job_id: str, *, even_if_ended: bool) -> None:
        """`Incomplete` has Slurm refuse a job that was cancelled a moment ago."""
        self._run("scontrol", "requeue", *([] if even_if_ended else ["Incomplete"]), job_id)

    def update(self, job_id: str, setting: str) -> None:
        self._run("scontrol", "update", f"JobId={job_id}", setting)

    def failed_nodes(self, node_list: str) -> list[str]:
        """Those of them that are down or do not answer. None, if Slurm gives no answer."""
        with contextlib.suppress(Refusal):
            rows = (
                self._run("sinfo", "--noheader", "--Node", f"--nodes={node_list}", "--format=%N %t")
                if node_list
                else ""
            )
            return list(dict.fromkeys(re.findall(r"^(\S+) (?:down|fail|\w+\*)", rows, re.MULTILINE)))
        return []

    def longest_time(self, partition: str) -> str:
        found = re.search(r"\bMaxTime=(\S+)", self._run("scontrol", "show", "partition", partition))
        return found.group(1) if found else "UNLIMITED"

    def has_cpus_per_gpu(self, partitions: str) -> bool:
        """Whether the profile, the cluster or one of these partitions has a default. None means the default one."""
        if partitions not in self._cpus_per_gpu:
            wanted = [f"PartitionName={name} " for name in partitions.split(",")] if partitions else [" Default=YES "]
            lines = self._run("scontrol", "--oneliner", "show", "partition").splitlines()
            said = [self._run("scontrol", "show", "config"), *(e for e in lines if any(word in e for word in wanted))]
            self._cpus_per_gpu[partitions] = any("DefCpuPerGPU" in text for text in said)
        return self._cpus_per_gpu[partitions] or "SBATCH_CPUS_PER_GPU" in self._environ

    def require_own_cluster(self) -> None:
        if self._clusters:
            own = re.findall(r"^ClusterName\s*= (\S+)", self._run("scontrol", "show", "config"), re.MULTILINE)
            if [self._clusters] != own:
                summary = (
                    f"SBATCH_CLUSTERS is {self._clusters} there, and a job can only go to the login node's own cluster"
                )
                raise Refusal(summary, "Unset it in the login profile, or use that cluster's login node.")

    def host_names(self, node_list: str) -> list[str]:
        return self._run("scontrol", "show", "hostnames", node_list).split()

    def run_beside(self, job_id: str, node: str, argv: Sequence[str], stdin: int, stdout: int) -> None:
        """As a step that takes nothing from the job's own. It lasts as long as its program."""
        place = (f"--jobid={job_id}", f"--nodelist={node}", "--nodes=1", "--ntasks=1", f"--immediate={_TIMEOUT}")
        share = ("--overlap", "--gres=none", "--mem=0", "--cpu-bind=none", "--mpi=none")
        step = [self._find("srun"), *place, *share, "--job-name=muster-visit", "--chdir=/", "--export=ALL", "--quiet"]
        done = subprocess.run(
            [*step, *argv], stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=self._environ, check=False
        )
        if done.returncode:
            raise SlurmError("srun", done.stderr.decode(errors="replace"))

    def _find(self, program: str) -> str:
        found = shutil.which(program, path=self._environ.get("PATH"))
        if found is None:
            remedy = "Put a Slurm login node in the group slurm_login, or add Slurm to the PATH in its ~/.profile."
            raise Refusal(f"{program} was not found on the login PATH", remedy)
        return found

    def _run(self, program: str, *args: str, script: str = "") -> str:
        found = self._find(program)

        def run() -> subprocess.CompletedProcess[bytes]:
            return subprocess.run(
                [found, *args],
                input=script.encode(),
                capture_output=True,
                env=self._environ,
                timeout=_TIMEOUT,
                check=False,
            )

        try:
            done = run()
            if done.returncode == -signal.SIGTERM and program != "sbatch":  # meant for the job that this runs in
                done = run()
        except subprocess.TimeoutExpired:
            raise SlurmError(program, f"no answer in {_TIMEOUT} s") from None
        if done.returncode:
            raise SlurmError(program, (done.stderr or done.stdout).decode(errors="replace"))
        return (done.stderr if "--test-only" in args else done.stdout).decode(errors="replace")
