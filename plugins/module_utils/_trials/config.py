"""An MLPerf `config_*.sh` is a bash program, so bash says what it exports."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from typing import Mapping, Sequence

from .._job.model import Refusal
from .._node.bash import ANY_LINE_ENDS

DATA_DIR = "/datasets/open-images-v6"
"""Where `trials_data_dir` is mounted."""
_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD")
_SOURCE = ANY_LINE_ENDS + '_muster_config=$1; shift; source "$_muster_config" >&2 && exec /usr/bin/env -0'
_BASH_ERROR = re.compile(r".*: line [0-9]+: .*")
_REMEDY = "Correct the file, or set what it needs in job_env."


def evaluate(path: str, environ: Mapping[str, str], seconds: float) -> dict[str, str]:
    """The variables that the file sets or changes."""
    if not os.path.isfile(path):
        raise Refusal(f"the config {path} was not found", "Correct trials_config, which is a path on the node.")
    argv = ["bash", "-c", _SOURCE, "bash", path]
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environ,
            cwd=os.path.dirname(path),
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"the config {path} did not finish in {seconds:g} s", _REMEDY) from None
    entries = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0") if entry)
    exported = {name: value for name, _sign, value in entries if name not in _OF_THE_SHELL}
    require_one_node(exported, f"the config {path}")
    # Bash goes on after most errors, and the trials would run with half of their settings.
    said = done.stderr.decode(errors="replace").strip()[-2000:]
    error = _BASH_ERROR.search(said)
    if error or not exported:
        why = error.group() if error else f"it ended early, or with a command that failed (status {done.returncode})"
        raise Refusal(f"the config {path} is broken: {why}", _REMEDY, detail="" if said == why else said)
    return {name: value for name, value in exported.items() if environ.get(name) != value}


def require_one_node(variables: Mapping[str, str], origin: str) -> None:
    nodes = variables.get("DGXNNODES") or "1"
    if nodes.strip() != "1":
        summary = f"{origin} is for {nodes} nodes (DGXNNODES), and a trial runs on one"
        raise Refusal(summary, "Choose a single-node config, or launch it with the fsdp playbook.")


def gpu_count(variables: Mapping[str, str]) -> int | None:
    text = variables.get("DGXNGPU", "").strip()
    if text and not re.fullmatch(r"[1-9][0-9]{0,2}", text):
        raise Refusal(f"DGXNGPU is {text!r}", "It must be a whole number from 1 to 999.")
    return int(text) if text else None


def host_os(files: Sequence[str] = ("/etc/os-release", "/etc/dgx-release")) -> str:
    """In the form that MLPerf's launch scripts give MLPERF_HOST_OS."""
    release = {}
    for path in files:
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            for name, _sign, value in (line.strip().partition("=") for line in file):
                release[name] = value.strip("\"'")
    version = release.get("DGX_OTA_VERSION") or release.get("DGX_SWBUILD_VERSION") or "???"
    return f"{release.get('PRETTY_NAME', '')} / {release.get('DGX_PRETTY_NAME') or '???'} {version}"
