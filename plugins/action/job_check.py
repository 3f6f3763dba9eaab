"""Reads a host's variables, ships the source, and checks the node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Refusal
from ..module_utils._job.settings import Settings
from ..module_utils._operations.check import Check
from ..module_utils._operations.source import Archive
from ..plugin_utils._engines.registry import ENGINES
from ..plugin_utils._launch.answers import Heal, unseal
from ..plugin_utils._launch.planning import MOST_NODES
from ..plugin_utils._launch.settings import read_secrets, read_settings
from ..plugin_utils._source.source import Source
from ..plugin_utils._tasks.task import NAME, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _check,
            name=NAME,
            default_name={"type": "str"},
            engine={"type": "str", "choices": [engine for engine in ENGINES if engine not in ("slurm", "folds")]},
            heal={"type": "dict"},
        )


def _check(task: Task) -> dict[str, Any]:
    healing = unseal(task.options["heal"])
    if healing and healing.heal:
        hosts = list(healing.heal.settings)
        settings, source = _healed(task, healing.heal)
    else:
        hosts = task.task_vars["ansible_play_hosts_all"]
        settings, source = _given(task, task.options["engine"] or "torchrun")
    if len(hosts) > MOST_NODES:
        raise Refusal(f"the job has {len(hosts)} nodes, and {MOST_NODES} is the most", "Use the slurm playbook.")
    is_master, force = task.host == hosts[0], task.variables.force
    check = Check(settings, task.host, is_master, force, task.check_mode, Archive(), task.remote.ssh_port)
    probe = task.remote.perform_with_source(source, check)
    task.tell(probe=probe, view=probe.view)
    return {"name": settings.name, "procs": probe.procs}


def _given(task: Task, engine: str) -> tuple[Settings, Source | None]:
    task.tell(engine=engine)
    name = task.job_name(task.options["default_name"] or engine)
    task.require_well_spelt()
    return read_settings(task.variables, name, engine)


def _healed(task: Task, heal: Heal) -> tuple[Settings, Source | None]:
    settings = heal.settings[task.host]
    task.tell(name=settings.name, engine=settings.engine)
    missing = sorted(set(settings.secret_env) - set(read_secrets(task.variables)))
    if missing:
        summary = f"the job had the secrets {', '.join(missing)}, and secrets are not stored"
        raise Refusal(summary, "Give job_secret_env to heal again.")
    return settings, Source(settings.source) if settings.source else None
