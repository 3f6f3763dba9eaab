"""What the user asked of one node. A field is the variable of the same name after `job_`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields, replace
from typing import Any, Dict, Mapping, Optional, Sequence, Tuple

from . import credentials
from .codec import encode
from .defaults import DEFAULTS
from .model import Refusal

ENGINES: Dict[str, Dict[str, Any]] = {
    "torchrun": {},
    "mpirun": {"launcher": "mpirun"},
    "shuffle_bench": {"launcher": "mpirun", "workload": "shuffle_bench"},
    "trials": {"workload": "trials"},
    "slurm": {"backend": "slurm"},
    "folds": {"backend": "slurm", "workload": "folds"},
}
"""An engine is the public name of a combination of launcher, backend and workload. It sets these fields."""
BENCHMARKS = ("trials", "shuffle_bench")
"""The workloads, and engines, that run anew at each launch once they have ended."""
FOLD = "fold-"
"""What the name of a fold's run starts with."""

_OF_THE_ORDER_OF_RUNS = ("job_sweep_parallel", "folds_parallel")
"""They say when runs start, and nothing about what a run does."""
_NOT_VARIABLES = ("backend", "workload", "options", "fold", "runs", "sweep", "values", "left_out")


@dataclass(frozen=True)
class Settings:
    name: str
    launcher: str = DEFAULTS["job_launcher"]
    """What starts the ranks: `torchrun`, `direct`, `node` or `mpirun`."""
    command: Tuple[str, ...] = ()
    args: Tuple[str, ...] = ()
    backend: str = "ssh"
    """What gives the job its nodes: `ssh` or `slurm`."""
    workload: str = "training"
    """What the job does: `training`, `folds`, `trials` or `shuffle_bench`."""
    engine: str = field(init=False)
    """The public name of those three, for results and records."""
    workdir: str = ""
    output_dir: str = ""
    source: str = ""
    """The digest of the source's content; where it lay on the controller makes no difference to the job."""
    left_out: Dict[str, str] = field(default_factory=dict, compare=False)
    """Why each of these files and folders was not shipped with the source. It only serves to explain a failure."""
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
    """Of a run of the workload `folds`: the value of MUSTER_FOLD."""
    options: Dict[str, Any] = field(default_factory=dict)
    """The other variables that the user set, by their full names."""
    runs: Dict[str, Dict[str, str]] = field(default_factory=dict)
    """Of a sweep: each run's values. This and the next two follow from `job_sweep` or `folds_list`."""
    sweep: str = ""
    """Of a run: the name of its sweep."""
    values: Dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [name for name in (self.workload, self.backend, self.launcher) if name in ENGINES]
        object.__setattr__(self, "engine", names[0] if names else "torchrun")

    @classmethod
    def from_stored(cls, engine: str, **stored: Any) -> Settings:
        """Releases up to 0.2.0 stored an engine in place of the three fields, and folds as a list."""
        if "backend" in stored:
            return cls(**stored)
        settings = cls(**{**stored, **ENGINES.get(engine, {})})
        options = dict(settings.options)
        folds = options.pop("folds_list", ())
        runs = {f"{FOLD}{fold}": {} for fold in folds} if engine == "folds" else settings.runs
        sweep = settings.name[: -len(f".{FOLD}{settings.fold}")] if settings.fold else settings.sweep
        return replace(settings, runs=runs, sweep=sweep, options=options)

    @property
    def run(self) -> str:
        """What follows the sweep's name in that of a run."""
        return self.name[len(self.sweep) + 1 :] if self.sweep else ""

    @property
    def is_gang(self) -> bool:
        """False where each node does its own work once started, and has its own results."""
        return self.workload != "trials"

    @property
    def has_checkpoints(self) -> bool:
        """Whether the nodes look after the job's checkpoints. A benchmark starts from nothing each time."""
        return self.workload not in BENCHMARKS and [*map(str.lower, self.value("job_checkpoints") or ())] != ["none"]

    @property
    def checkpoint_patterns(self) -> tuple[str, ...]:
        return tuple(self.value("job_checkpoints") or ()) if self.has_checkpoints else ()

    @property
    def venv_variable(self) -> str:
        """The variable that `venv` came from."""
        return "shuffle_conda_env" if self.options.get("shuffle_conda_env") else "job_venv"

    @property
    def teardown_seconds(self) -> float:
        """How long `job_teardown` may keep a node."""
        return float(self.value("job_teardown_timeout")) if self.value("job_teardown") else 0

    @property
    def stop_seconds(self) -> float:
        """The longest that a stop takes on a node: the grace, the hooks, and killing what is left."""
        return self.stop_grace + max(self.on_event_timeout, self.teardown_seconds) + 240

    def value(self, variable: str) -> Any:
        """A variable that is not a field: what the user set, else its default, else None."""
        return self.options.get(variable, DEFAULTS.get(variable))

    def variables(self) -> dict[str, Any]:
        """The settings under the names that the user knows."""
        own = {f"job_{each.name}": getattr(self, each.name) for each in fields(self) if each.name not in _NOT_VARIABLES}
        return {**own, **self.options}

    def without_credentials(self) -> Settings:
        """With the credentials of `job_env` and `job_cluster_env` as secrets, of which only the names are stored."""
        cluster, options = self.options.get("job_cluster_env", {}), dict(self.options)
        secrets = {*self.secret_env, *credentials.written_in({**cluster, **self.env})}

        def plain(layer: Mapping[str, str]) -> dict[str, str]:
            return {
                name: value for name, value in layer.items() if name not in {*secrets, *credentials.written_in(layer)}
            }

        if options.pop("job_cluster_env", None) and plain(cluster):
            options["job_cluster_env"] = plain(cluster)
        return replace(self, env=plain(self.env), options=options, secret_env=tuple(sorted(secrets)))

    def changed_in(self, newer: Settings) -> dict[str, tuple[Any, Any]]:
        """The variables that make the newer job another one, each with its two values."""
        old, new = self._flat(), newer._flat()
        names = sorted({*old, *new}.difference(_OF_THE_ORDER_OF_RUNS))
        return {name: (old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)}

    def differences(self, newer: Settings, changed_files: str = "") -> list[str]:
        """For people."""
        return [
            f"job_source: {changed_files or 'its content'} changed"
            if name == "job_source"
            else f"{name}: {' -> '.join(map(_shown, values))}"
            for name, values in self.changed_in(newer).items()
        ]

    def _flat(self) -> dict[str, Any]:
        variables = self.without_credentials().variables()
        layers = {layer: variables.pop(layer, {}) for layer in ("job_cluster_env", "job_env")}
        env = {f"{layer} {name}": value for layer, given in layers.items() for name, value in given.items()}
        flat: dict[str, Any] = encode({**variables, **env})
        return flat


def _shown(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = credentials.hidden_words(value)
    return credentials.hidden(json.dumps(value, ensure_ascii=False))[:200]


def runs_on(name: str, state: str, host: str | None = None) -> Refusal:
    """For a launch with `job_fresh` that finds an active job of its name."""
    summary = f"the job {name} is still {state}, so job_fresh cannot move its files aside"
    return Refusal(summary, "Set job_replace=true to stop it first, or choose another job_name.", host=host)


def other_settings(name: str, state: str, differences: Sequence[str], host: str | None = None) -> Refusal:
    """For a launch that finds an active job of its name."""
    summary = f"the job {name} is already {state} with other settings"
    remedy = "Set job_replace=true to stop it and start anew, or choose another job_name."
    return Refusal(summary, remedy, host=host, detail="\n".join(differences))
