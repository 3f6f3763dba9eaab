"""The `trials` engine: each host's one rank is the driver of its own series."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
import sys
from typing import Any, Mapping

from .._job.codec import decode
from .._job.environment import environment
from .._job.image import is_within
from .._job.model import Refusal
from .._job.placeholders import expand_path
from .._node import gpus
from .._runtimes.base import Starter
from .._trials import caches, config
from .._trials.score import Series, Trial
from .base import Engine, RankCommand
from .per_node import PerNode
from .torchrun import Torchrun

_MAIN = "import sys; sys.path.insert(0, sys.argv.pop(1)); from muster_node._trials.{} import main; main()"


class Trials(Engine):
    @property
    def local_ranks(self) -> int:
        return 1

    @property
    def default_procs(self) -> int | None:
        return config.gpu_count(self.plan.environ)

    def configure(self) -> dict[str, str]:
        plan, site = self.plan, self.plan.site
        own = {"MLPERF_HOST_OS": config.host_os(), "NEXP": str(self._count)}
        own = {name: value for name, value in own.items() if name not in plan.env}
        config.require_one_node(plan.environ, "the environment")
        if "trials_config" not in plan.settings.options:
            return own
        given = {name: site.environ[name] for name in ("PATH", "HOME", "USER", *site.exported) if name in site.environ}
        environ = environment(node=given, defaults=own, plan=plan.env)
        written = plan.settings.options["trials_config"]
        path = expand_path(written, environ, "trials_config", site.home, site.source_dir or site.home)
        exported = config.evaluate(path, environ, plan.settings.start_timeout)
        return {**own, **{name: plan.installed(value) for name, value in exported.items()}, **self._data(exported)}

    def _data(self, exported: Mapping[str, str]) -> dict[str, str]:
        """A config may look for the data set where nothing is mounted. It is then pointed at `trials_data_dir`."""
        wanted = exported.get("DATASET_DIR")
        is_mounted = wanted is None or any(is_within(wanted, mount.target) for mount in self.plan.mounts)
        return (
            {"DATASET_DIR": config.DATA_DIR} if self.plan.settings.value("trials_data_dir") and not is_mounted else {}
        )

    def check(self, *, check_mode: bool) -> dict[str, Any]:
        wanted = None if self.plan.settings.procs_per_node else self.default_procs
        present = len(gpus.of_job(self.plan.environ)) if wanted else 0
        if wanted and 0 < present < wanted:
            summary = f"DGXNGPU is {wanted}, but the job has {present} of this node's GPUs"
            raise Refusal(summary, "Choose another config, or correct job_gpus or job_procs_per_node.")
        if self._clears_caches:
            caches.require_permission(self.plan.site.environ)
        return super().check(check_mode=check_mode)

    def starters(self) -> list[Starter]:
        return [Starter("muster", self.runtime.shim(self.plan, self.folder))]

    def processes(self) -> list[Starter]:
        server = (sys.executable, "-IS", "-Xutf8", "-c", _MAIN.format("caches"), self.folder.code, self.folder.root)
        return super().processes() + ([Starter("caches", server)] if self._clears_caches else [])

    def identify(self, inherited: Mapping[str, str]) -> tuple[int, int]:
        return self.plan.node_rank, self.plan.node_rank

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """To a trial, its host is the whole world."""
        procs = str(self.plan.member.procs)
        alone = {"MASTER_ADDR": "127.0.0.1", "RANK": "0", "NODE_RANK": "0", "DGXNNODES": "1"}
        return {**super().rank_environ(inherited), **alone, "WORLD_SIZE": procs, "NUM_GPU": procs, "DGXNGPU": procs}

    def rank_command(self) -> RankCommand:
        plan, blank = self.plan, self._blank_series
        shape = "x".join(filter(None, ("1", str(plan.member.procs), _in_a_name(plan.environ.get("BATCHSIZE", "")))))
        argv = (
            *(*self.runtime.shim(plan, self.folder)[:-1], "-c", _MAIN.format("driver"), self.folder.code),
            *(f"--count={self._count}", f"--benchmark={blank.benchmark}", f"--system={blank.system}"),
            f"--logs={plan.output_dir.rstrip('/')}/{blank.benchmark}_{shape}",
            f"--results={self.folder.results(plan.attempt)}",
            *([f"--caches={self.folder.root}"] if self._clears_caches else []),
            *(f"--secret={name}" for name in plan.settings.secret_env),
            *("--", *self._trial()),
        )
        return RankCommand(argv, signal_group=False)

    def results(self) -> dict[str, Any]:
        series = self._blank_series
        with contextlib.suppress(OSError, ValueError), open(self.folder.results(self.plan.attempt), "rb") as file:
            series = decode(Series, json.load(file))
        return series.ended().as_result()

    def _trial(self) -> tuple[str, ...]:
        if self.plan.settings.launcher == "node":
            return PerNode(self.plan, self.folder, self.runtime).rank_command().argv
        torchrun = Torchrun(self.plan, self.folder, self.runtime)
        # As one word for a shell, or torchrun would take the program's flags for its own. It treats $ as a template's.
        worker = "exec " + shlex.join(torchrun.rank_command().argv).replace("$", "$$")
        return (
            *(*torchrun.launcher, "--standalone", f"--nproc_per_node={self.plan.member.procs}", "--max_restarts=0"),
            *self.plan.settings.options.get("torchrun_args", ()),
            *("--no_python", "/bin/sh", "-c", worker),
        )

    @property
    def _blank_series(self) -> Series:
        benchmark = self.plan.settings.value("trials_benchmark")
        system = _in_a_name(self.plan.environ.get("DGXSYSTEM") or self.plan.site.host)
        return Series(benchmark, system, (Trial(),) * self._count)

    @property
    def _count(self) -> int:
        return int(self.plan.settings.value("trials_count"))

    @property
    def _clears_caches(self) -> bool:
        return bool(self.plan.settings.value("trials_clear_caches"))


def _in_a_name(text: str) -> str:
    return re.sub(r"^\.|[^A-Za-z0-9._+-]", "_", text.strip())[:64]
