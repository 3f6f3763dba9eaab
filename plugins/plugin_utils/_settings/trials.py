"""What a series of trials adds to its settings."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._job.settings import Settings
from ...module_utils._trials.config import DATA_DIR
from .._variables.reader import Variables

BUNDLED = "train_spirals.py"
_EXAMPLE_OPTIONS = {"trials_benchmark": "spirals", "trials_config": "config_example.sh"}
_TORCH_HOME = "/torch-home"


def complete(settings: Settings, _variables: Variables) -> Settings:
    """The mounts that MLPerf's images expect. They come first, so that one of `job_mounts` can take their place."""
    options, mounts, env = settings.options, ["@{MUSTER_OUTPUT}:/results"], {}
    if "trials_data_dir" in options:
        mounts.append(f"{options['trials_data_dir']}:{DATA_DIR}")
    if "trials_backbone_dir" in options:
        # Only root may enter /root, so every user is pointed at a second place.
        mounts += [f"{options['trials_backbone_dir']}:{target}" for target in ("/root/.cache/torch", _TORCH_HOME)]
        env["TORCH_HOME"] = _TORCH_HOME
    if settings.command == (BUNDLED,):
        options = {**_EXAMPLE_OPTIONS, **options}
    return replace(settings, mounts=(*mounts, *settings.mounts), env={**env, **settings.env}, options=options)
