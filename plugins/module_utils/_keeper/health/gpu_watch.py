"""Samples an attempt's GPUs, in threads and child processes, so that a driver that hangs holds nothing up."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
from typing import Sequence

from ..._job.folder import GPU_SAMPLES, JobFolder
from ..._job.health import GpuEvent
from ..._job.model import Refusal
from ..._job.plan import NodePlan
from ..._node import gpus, nvidia_smi
from ..loop import Loop
from .files import keep
from .gpu_history import FIELDS, GpuHistory

INTERVAL = 15.0
_LAST_SAMPLE_SECONDS = 5.0


class GpuWatch:
    def __init__(self, loop: Loop, plan: NodePlan, folder: JobFolder, known: Sequence[gpus.Gpu]) -> None:
        """`known` are the job's GPUs as they were at the launch, if they were looked at then."""
        self._loop, self._environ, self._folder = loop, plan.environ, folder
        self._path, self._began = f"{folder.log_dir(plan.attempt)}/{GPU_SAMPLES}", loop.now()
        self._lock = threading.Lock()
        self._history: GpuHistory | None = None
        self._children: list[subprocess.Popen[str]] = []
        self._wanted, self._over = threading.Event(), threading.Event()
        self._is_closed = False
        visible = self._environ.get("CUDA_VISIBLE_DEVICES")
        # If Slurm has named no GPUs, those of the node may serve other people's jobs.
        if visible or (visible is None and "SLURM_JOB_ID" not in self._environ):
            threading.Thread(target=self._run, args=(known,), daemon=True).start()
        else:
            self._over.set()

    def pids(self) -> list[int]:
        with self._lock:
            return [child.pid for child in self._children]

    def finish(self, *, has_failed: bool) -> GpuEvent | None:
        """After a failure, it waits a few seconds for a last sample, and returns what may explain the failure."""
        self._is_closed = not has_failed
        self._wanted.set()
        self._over.wait(_LAST_SAMPLE_SECONDS if has_failed else 0)
        with self._lock:
            self._is_closed = True
            for child in self._children:
                child.kill()
            return self._history.telling_event(self._age) if self._history and has_failed else None

    @property
    def _age(self) -> float:
        return self._loop.now() - self._began

    def _run(self, known: Sequence[gpus.Gpu]) -> None:
        with contextlib.suppress(OSError, Refusal):
            program = nvidia_smi.program(self._environ)
            is_last = False
            while program and not (is_last or self._is_closed):
                is_last = self._wanted.is_set()
                self._sample(program, known)
                self._wanted.wait(INTERVAL)
        self._over.set()

    def _sample(self, program: str, known: Sequence[gpus.Gpu]) -> None:
        child = self._start([program, *nvidia_smi.query("gpu", FIELDS)])
        said = child.communicate()[0]
        history = self._history or self._begin(known or self._chosen(said))
        with self._lock:
            self._children.remove(child)
            if history is None or self._is_closed:
                return
            history.add(self._age, said, has_failed=child.returncode != 0)
            samples = history.samples()
        keep(self._path, samples)

    def _chosen(self, said: str) -> Sequence[gpus.Gpu]:
        rows = nvidia_smi.gpus_in(said, FIELDS)
        present = [gpus.Gpu(row["index"], row["uuid"], bus=nvidia_smi.address(row["pci.bus_id"])) for row in rows]
        return gpus.select(present, self._environ.get("CUDA_VISIBLE_DEVICES")) if present else ()

    def _begin(self, devices: Sequence[gpus.Gpu]) -> GpuHistory | None:
        listed = [gpu for gpu in devices if (gpu.parent or gpu.uuid).startswith("GPU-")]
        if listed:
            self._history = history = GpuHistory(listed, INTERVAL)
            reader = self._start([sys.executable, "-IS", self._folder.xid_reader, *history.indexes])
            threading.Thread(target=self._read_xids, args=(reader, history), daemon=True).start()
        return self._history

    def _read_xids(self, reader: subprocess.Popen[str], history: GpuHistory) -> None:
        with reader:
            for uuid, _space, number in (line.strip().partition(" ") for line in reader.stdout or ()):
                with self._lock:
                    if uuid in history.indexes:
                        history.add_xid(self._age, uuid, int(number))
        with self._lock:
            self._children.remove(reader)

    def _start(self, argv: Sequence[str]) -> subprocess.Popen[str]:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environ,
            cwd=os.sep,
            text=True,
            errors="replace",
        )
        with self._lock:
            self._children.append(child)
            if self._is_closed:
                child.kill()
        return child
