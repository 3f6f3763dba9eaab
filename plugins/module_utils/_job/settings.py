"""What the user asked of one node. A field is the variable of the same name after `job_`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, Dict, Optional, Tuple

from .codec import encode
from .defaults import DEFAULTS


@dataclass(frozen=True)
class Settings:
    name: str
    engine: str
    command: Tuple[str, ...] = ()
    args: Tuple[str, ...] = ()
    launcher: str = DEFAULTS["job_launcher"]
    workdir: str = ""
    output_dir: str = ""
    source: str = ""
    """The digest of the source's content; where it lay on the controller makes no difference to the job."""
    venv: str = ""
    setup: Tuple[str, ...] = ()
    env: Dict[str, str] = field(default_factory=dict)
    secret_env: Tuple[str, ...] = ()
    """Names alone."""
    env_profiles: Tuple[str, ...] = ()
    procs_per_node: Optional[int] = None
    gpus: Optional[Tuple[str, ...]] = None
    """None stands for all."""
    network: str = ""
    port: Optional[int] = None
    link_port: Optional[int] = None
    image: str = ""
    image_archive: str = ""
    runtime: str = ""
    """Empty without an image."""
    runtime_args: Tuple[str, ...] = ()
    mounts: Tuple[str, ...] = ()
    ulimits: Optional[Dict[str, str]] = None
    start_timeout: float = DEFAULTS["job_start_timeout"]
    stop_grace: float = DEFAULTS["job_stop_grace"]
    lease: float = DEFAULTS["job_lease"]
    max_restarts: int = DEFAULTS["job_max_restarts"]
    no_retry_codes: Tuple[int, ...] = ()
    done_file: str = ""
    max_continuations: int = DEFAULTS["job_max_continuations"]
    fatal_patterns: Tuple[str, ...] = ()
    stall_timeout: float = 0
    stall_startup_timeout: float = 0
    progress_pattern: str = ""
    progress_file: str = ""
    on_event: Tuple[str, ...] = ()
    on_event_timeout: float = DEFAULTS["job_on_event_timeout"]
    state_dir: str = ""
    log_dir: str = ""
    fold: str = ""
    """Not a variable: the folds playbook sets it for each of its jobs."""
    options: Dict[str, Any] = field(default_factory=dict)
    """The other variables that the user set, by their full names."""
    runs: Dict[str, Dict[str, str]] = field(default_factory=dict)
    """Of a sweep: each run's values. This and the next two follow from `job_sweep`."""
    sweep: str = ""
    """Of a run: the name of its sweep."""
    values: Dict[str, str] = field(default_factory=dict)

    @property
    def has_runs(self) -> bool:
        return bool(self.runs) or self.engine == "folds"

    @property
    def run(self) -> str:
        """What follows the sweep's name in that of a run."""
        return self.name[len(self.sweep) + 1 :] if self.sweep else ""

    @property
    def is_gang(self) -> bool:
        """False where each node does its own work once started, and has its own results."""
        return self.engine != "trials"

    @property
    def venv_variable(self) -> str:
        """The variable that `venv` came from."""
        return "shuffle_conda_env" if self.options.get("shuffle_conda_env") else "job_venv"

    @property
    def teardown_seconds(self) -> float:
        """How long `job_teardown` may keep a node."""
        return float(self.value("job_teardown_timeout")) if self.value("job_teardown") else 0

    def value(self, variable: str) -> Any:
        """A variable that is not a field: what the user set, else its default, else None."""
        return self.options.get(variable, DEFAULTS.get(variable))

    def variables(self) -> dict[str, Any]:
        """The settings under the names that the user knows."""
        own = {
            f"job_{item.name}": getattr(self, item.name)
            for item in fields(self)
            if item.name not in ("options", "fold", "runs", "sweep", "values")
        }
        return {**own, **self.options}

    def differences(self, newer: Settings, changed_files: str = "") -> list[str]:
        source = f"job_source: {changed_files or 'its content'} changed"
        old, new, found = self._flat(), newer._flat(), []
        for name in sorted({*old, *new}):
            if old.get(name) != new.get(name):
                shown = " -> ".join(json.dumps(side.get(name), ensure_ascii=False)[:200] for side in (old, new))
                found.append(source if name == "job_source" else f"{name}: {shown}")
        return found

    def _flat(self) -> dict[str, Any]:
        variables = self.variables()
        layers = {layer: variables.pop(layer, {}) for layer in ("job_cluster_env", "job_env")}
        env = {f"{layer} {name}": value for layer, given in layers.items() for name, value in given.items()}
        flat: dict[str, Any] = encode({**variables, **env})
        return flat
