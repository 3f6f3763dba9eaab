"""What a series of trials adds to its settings, and requires of them."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from ...module_utils._trials.config import DATA_DIR
from .._variables.reader import Variables
from .kind import EngineKind
from .torchrun import TORCHRUN

_EXAMPLE_COMMAND = ("train_spirals.py",)
_EXAMPLE_OPTIONS = {"trials_benchmark": "spirals", "trials_config": "config_example.sh"}
_TORCH_HOME = "/torch-home"


def _complete(settings: Settings, _variables: Variables) -> Settings:
    """The mounts that MLPerf's images expect. They come first, so that one of `job_mounts` can take their place."""
    options, mounts, env = settings.options, ["@{MUSTER_OUTPUT}:/results"], {}
    if "trials_data_dir" in options:
        mounts.append(f"{options['trials_data_dir']}:{DATA_DIR}")
    if "trials_backbone_dir" in options:
        # Only root may enter /root, so every user is pointed at a second place.
        mounts += [f"{options['trials_backbone_dir']}:{target}" for target in ("/root/.cache/torch", _TORCH_HOME)]
        env["TORCH_HOME"] = _TORCH_HOME
    if settings.command == _EXAMPLE_COMMAND:
        options = {**_EXAMPLE_OPTIONS, **options}
    return replace(settings, mounts=(*mounts, *settings.mounts), env={**env, **settings.env}, options=options)


def _validate(settings: Settings) -> None:
    if not settings.image:
        raise Refusal("job_image is not set", "Name the image in which the trials run.")
    if settings.value("job_preload"):
        raise Refusal("job_preload is set, but each trial must start from nothing", "Unset job_preload.")
    if settings.launcher == "direct":
        raise Refusal("job_launcher is direct", "A trial runs under torchrun, or as it is with job_launcher=node.")
    if settings.max_restarts or settings.done_file:
        summary = "job_max_restarts or job_done_file is set, but a series that ran again would hide its failed trials"
        raise Refusal(summary, "Unset it.")
    TORCHRUN.validate(settings)


TRIALS = EngineKind(
    example="trials",
    example_command=_EXAMPLE_COMMAND,
    complete=_complete,
    validate=_validate,
    runs_again=True,
)
