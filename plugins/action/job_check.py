"""Reads a host's variables, ships the source, and checks the node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._job.model import Refusal
from ..module_utils._job.settings import Settings
from ..module_utils._operations.check import Check
from ..module_utils._operations.source import Archive
from ..plugin_utils._answers import Heal, unseal
from ..plugin_utils._engines import ENGINES
from ..plugin_utils._planning import MOST_NODES
from ..plugin_utils._settings import read_secrets, read_settings, variables_read
from ..plugin_utils._source import Source
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(
            self,
            task_vars,
            _check,
            name=NAME,
            default_name=NAME,
            engine={"type": "str", "choices": [engine for engine in ENGINES if engine not in ("slurm", "folds")]},
            heal={"type": "dict"},
        )


def _check(step: Step) -> dict[str, Any]:
    healing = unseal(step.options["heal"])
    if healing and healing.heal:
        hosts = list(healing.heal.settings)
        settings, source = _healed(step, healing.heal)
    else:
        hosts = step.task_vars["ansible_play_hosts_all"]
        settings, source = _given(step, step.options["engine"] or "torchrun")
    if len(hosts) > MOST_NODES:
        raise Refusal(f"the job has {len(hosts)} nodes, and {MOST_NODES} is the most", "Use the slurm playbook.")
    is_master, force = step.host == hosts[0], step.variables.force
    check = Check(settings, step.host, is_master, force, step.check_mode, Archive(), step.remote.ssh_port)
    probe = step.remote.perform_with_source(source, check)
    step.tell(probe=probe, view=probe.view)
    return {"name": settings.name, "procs": probe.procs}


def _given(step: Step, engine: str) -> tuple[Settings, Source | None]:
    step.tell(engine=engine)
    name = step.job_name(step.options["default_name"] or engine)
    for strange in step.variables.require_well_spelt(variables_read(engine)):
        Display().warning(f"{strange} is not a variable of muster.train, and has no effect on the job.")
    return read_settings(step.variables, name, engine)


def _healed(step: Step, heal: Heal) -> tuple[Settings, Source | None]:
    settings = heal.settings[step.host]
    step.tell(name=settings.name, engine=settings.engine)
    missing = sorted(set(settings.secret_env) - set(read_secrets(step.variables)))
    if missing:
        summary = f"the job had the secrets {', '.join(missing)}, and secrets are not stored"
        raise Refusal(summary, "Give job_secret_env to heal again.")
    return settings, Source(settings.source) if settings.source else None
