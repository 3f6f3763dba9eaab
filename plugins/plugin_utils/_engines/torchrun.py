"""What torchrun requires of a job's settings."""

from __future__ import annotations

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from .kind import EngineKind

_OURS = {
    "nnodes": "job_hosts",
    "nproc_per_node": "job_procs_per_node",
    "node_rank": "the order of job_hosts",
    "master_addr": "job_network",
    "master_port": "job_port",
    "rdzv_endpoint": "job_network and job_port",
    "rdzv_backend": "torchrun_rendezvous",
    "rdzv_id": "torchrun_rendezvous_id",
    "standalone": "job_hosts",
    "max_restarts": "job_max_restarts",
    "module": "-m in job_command",
    "run_path": "job_command",
    "no_python": "job_command",
    "redirects": "the logs playbook",
    "tee": "the logs playbook",
}


def _validate(settings: Settings) -> None:
    if settings.value("job_preload") and settings.launcher != "direct":
        summary = f"job_preload is set, but job_launcher is {settings.launcher}, which cannot start ranks as forks"
        raise Refusal(summary, "Set job_launcher=direct, which gives the ranks torchrun's variables.")
    if settings.launcher != "torchrun" and settings.options.get("torchrun_args"):
        raise Refusal(f"torchrun_args is set, but job_launcher is {settings.launcher}", "Unset one of them.")
    for word in settings.options.get("torchrun_args", ()):
        option = word.partition("=")[0].replace("-", "_")
        name = {"_m": "module", "_r": "redirects", "_t": "tee"}.get(option, option[2:] if word[:2] == "--" else "")
        if name in _OURS:
            raise Refusal(f"torchrun_args has {word}, which the launch sets itself", f"Use {_OURS[name]} instead.")


TORCHRUN = EngineKind(example="fsdp", example_command=("train.py",), validate=_validate)
