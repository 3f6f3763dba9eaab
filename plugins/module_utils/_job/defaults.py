"""The defaults that the nodes need. Made by `make docs` from meta/variables.yml. Edit that file."""

from __future__ import annotations

from typing import Any

DEFAULTS: dict[str, Any] = {
    "job_launcher": "torchrun",
    "job_teardown_timeout": 300.0,
    "job_start_timeout": 120.0,
    "job_stop_grace": 30.0,
    "job_lease": 60.0,
    "job_max_restarts": 0,
    "job_self_heal": False,
    "job_max_heals": 20,
    "job_max_continuations": 100,
    "job_on_event_health": False,
    "job_on_event_checkpoint": False,
    "job_watch_ranks": True,
    "job_breakpoint_timeout": 1800.0,
    "job_on_event_timeout": 30.0,
    "pycache_enabled": False,
    "binder_enabled": False,
    "binder_path": "~/.local/share/muster/binder.sh",
    "binder_nic": False,
    "torchrun_rendezvous": "static",
    "mpi_ssh_authorized_keys": "~/.ssh/authorized_keys",
    "shuffle_progress_mode": "thread-polling",
    "trials_count": 5,
    "trials_benchmark": "ssd",
    "trials_clear_caches": True,
    "sbatch_exclusive": False,
    "sbatch_requeue": True,
    "sbatch_max_requeues": 50,
    "sbatch_exclude_after": 2,
    "sbatch_check": True,
    "stage_dir": "/var/tmp",
    "stage_keep_free": 1073741824,
}
