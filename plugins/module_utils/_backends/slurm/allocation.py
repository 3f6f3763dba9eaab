"""The Slurm job that the batch script runs in, and how another is made to follow it."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import replace
from typing import Collection

from ..._job.model import Refusal
from . import lanes, script
from .client import Fate, Slurm
from .request import SlurmRequest
from .submission import Submission

_TRIES, _PAUSE = 3, 2


def say(text: str) -> None:
    """To Slurm's output file."""
    with contextlib.suppress(OSError):
        os.write(1, f"{time.strftime('%Y-%m-%d %H:%M:%S')} muster: {text}\n".encode(errors="replace"))


class Allocation:
    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        # A successor must not inherit what describes this allocation.
        inherited = {name: value for name, value in os.environ.items() if not _is_of_this_job(name)}
        self._slurm = Slurm(inherited)
        self.job_id, self.node_list = os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_JOB_NODELIST", "")
        self._restarts = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
        self.successor = ""

    def hosts(self) -> list[str]:
        with contextlib.suppress(Refusal):
            return self._slurm.host_names(self.node_list)
        return []

    def fate(self) -> tuple[Fate, str]:
        """Without an answer it counts as running, which is safe: Slurm refuses to requeue a cancelled job for us."""
        for _try in range(_TRIES):
            with contextlib.suppress(Refusal):
                return self._slurm.fate(self.job_id, self._restarts)
            time.sleep(_PAUSE)
        return Fate.RUNNING, ""

    def failed_nodes(self, node_list: str) -> list[str]:
        return self._slurm.failed_nodes(node_list)

    def provide_for_chain(self) -> None:
        """The successor is queued beforehand, so the chain also survives an end that leaves no time to act."""
        if not SlurmRequest.of(self._submission.settings).requeue:
            try:
                self._queue_successor()
            except Refusal as refusal:
                say(f"no successor yet: {refusal.cause.summary}")

    def fits_without(self, nodes: Collection[str]) -> bool:
        # What the job once waited for is past, and Slurm refuses a dependency on a job that it has forgotten.
        settings = self._submission.settings
        settings = replace(settings, options={**settings.options, "sbatch_dependency": ""})
        free = replace(self._submission, settings=settings, after=())
        try:
            self._slurm.try_out(script.render(free), *script.words(free), f"--exclude={self._exclusions(nodes)}")
        except Refusal as refusal:
            say(f"{', '.join(nodes)} cannot be excluded: {refusal.cause.summary}")
            return False
        return True

    def go_on(self, fate: Fate, excluded: Collection[str]) -> bool:
        """False if the job has been cancelled meanwhile. Raises Refusal if Slurm allows no way to go on."""
        if not self.successor and fate is not Fate.REQUEUED:
            fate = self._requeue(fate) if SlurmRequest.of(self._submission.settings).requeue else fate
            if fate is Fate.CANCELLED:
                return False
            if fate is not Fate.REQUEUED:
                self._queue_successor()
        if excluded:
            try:
                self._slurm.update(self.successor or self.job_id, f"ExcNodeList={self._exclusions(excluded)}")
            except Refusal as refusal:
                say(f"{', '.join(excluded)} could not be excluded: {refusal.cause.summary}")
        return True

    def end(self) -> None:
        """Nothing follows this job, so another run of its sweep may have its turn."""
        try:
            self._slurm.cancel([self.successor] if self.successor else [])
            if self._submission.settings.sweep:
                move = lanes.refill(self._slurm.queue(), self._submission.settings.sweep, self._submission.launch.id)
                if move:
                    self._slurm.update(move[0], f"JobName={move[1]}")
        except Refusal as refusal:
            say(refusal.cause.summary)

    def cancel(self) -> None:
        """So that Slurm's own books show a stop for what it is."""
        with contextlib.suppress(Refusal):
            self._slurm.cancel([self.job_id])

    def _requeue(self, fate: Fate) -> Fate:
        try:
            self._slurm.requeue(self.job_id, even_if_ended=fate is Fate.TAKEN)
        except Refusal as refusal:
            say(refusal.cause.summary)
            return self.fate()[0]
        # With `Incomplete`, Slurm passes in silence over a job that has ended meanwhile.
        now = Fate.REQUEUED if fate is Fate.TAKEN else self.fate()[0]
        return self._requeue(now) if now is Fate.TAKEN else now if now is Fate.CANCELLED else Fate.REQUEUED

    def _queue_successor(self) -> None:
        submission = self._submission
        ours = self._slurm.queue().of(submission.launch.id)
        self.successor = next((each.job_id for each in ours if each.active and each.job_id != self.job_id), "")
        if not self.successor:
            name = next((each.name for each in ours if each.job_id == self.job_id), submission.settings.name)
            after = script.dependency(f"afterany:{self.job_id}", in_lane=lanes.is_lane(name, submission.settings.sweep))
            self.successor = self._slurm.submit(
                submission.script, *script.words(submission), f"--job-name={name}", *after
            )
            say(f"job {self.successor} follows this one, if need be")

    def _exclusions(self, nodes: Collection[str]) -> str:
        given = self._submission.settings.options.get("sbatch_exclude")
        return ",".join([*([given] if given else []), *nodes])


def _is_of_this_job(name: str) -> bool:
    of_slurm = name.startswith(("SLURM_", "SLURMD_")) and name not in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
    return of_slurm or name in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
