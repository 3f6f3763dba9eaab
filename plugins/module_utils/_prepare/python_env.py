"""Build a venv from a requirements file, afresh whenever the file or the venv has changed."""

from __future__ import annotations

import ast
import hashlib
import json
import os
import shlex
import shutil
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Mapping

from .base import Machine, Outcome, StepError, absolute, complaint, load, locked, run, save, write

_RECORD = "muster-env.json"


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    venv = absolute(params["path"], "python_env_path").resolve()
    if params["state"] == "absent" and not (venv / _RECORD).exists():
        return Outcome(False, "Nothing to undo.", {"path": str(venv)})
    # Nodes that share the folder take turns: the first builds, and the rest find it done.
    with nullcontext() if machine.check else locked(venv.with_name(f".{venv.name}.lock")):
        if params["state"] == "present":
            return _ensure(machine, venv, params)
        _require_idle(venv)
        if not machine.check and (venv / _RECORD).exists():
            shutil.rmtree(_earlier(venv), ignore_errors=True)
            shutil.rmtree(venv)
        return Outcome(True, f"{venv} is removed.", {"path": str(venv)})


def _earlier(venv: Path) -> Path:
    return venv.with_name(f".{venv.name}.earlier")


def _require_idle(venv: Path) -> None:
    """A running job imports lazily, and would crash hours later on files that had changed under it."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program = Path(os.fsdecode((process / "cmdline").read_bytes().partition(b"\0")[0]))
            started_from_it = program.is_absolute() and os.path.realpath(program.parent) == str(venv / "bin")
            if started_from_it or os.fsencode(f" {venv}/") in (process / "maps").read_bytes():
                raise StepError(
                    f"{venv} is in use by process {process.name} ({program.name}). "
                    "Stop that job, or set python_env_path to another folder."
                )


def _words(text: str) -> list[str]:
    """Ansible passes a list as Python writes it, and `-e name=value` passes it as JSON."""
    try:
        return list(map(str, ast.literal_eval(text.lstrip()))) if text.lstrip().startswith("[") else shlex.split(text)
    except (ValueError, SyntaxError) as error:
        raise StepError(f"python_env_pip_args cannot be split into words ({error}). Check its quotes.") from error


def _packages(venv: Path) -> list[str]:
    """NAME-VERSION of what is installed, less the tools that come with each Python."""
    found = {path.stem.lower() for path in venv.glob("lib/python*/site-packages/*.dist-info")}
    return sorted(package for package in found if package.partition("-")[0] not in ("pip", "setuptools", "wheel"))


def _ensure(machine: Machine, venv: Path, params: Mapping[str, Any]) -> Outcome:
    if params["requirements"] is None:
        raise StepError("No requirements were given. Set python_env_requirements to a file on the controller.")
    pip_args = _words(params["pip_args"])
    python = Path(params["python"]).expanduser()
    probe = run(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])")
    if probe.returncode != 0:
        raise StepError(f"{python} does not run: {complaint(probe)}. Install it, or set python_env_python.")
    version = probe.stdout.strip()
    digest = hashlib.sha256(json.dumps([params["requirements"], pip_args]).encode()).hexdigest()
    wanted = {"digest": digest, "python": version, "interpreter": str(python)}

    record = load(venv / _RECORD)
    if not record and venv.exists() and any(venv.iterdir()):
        raise StepError(f"{venv} exists, and was not built by this role. Move it away, or set python_env_path.")
    current = record == {**wanted, "packages": _packages(venv)} and (venv / "bin/python").exists()
    if not current:
        _require_idle(venv)
        if machine.check:
            return Outcome(True, f"{venv} would be built.", {"path": str(venv)})
        _build(venv, python, params["requirements"], pip_args)
        save(venv / _RECORD, {**wanted, "packages": _packages(venv)})
    contents = [f"python-{version}", *_packages(venv)]
    facts = {"path": str(venv), "digest": digest, "contents": contents}
    return Outcome(not current, f"{venv}: Python {version}, packages: {len(contents) - 1}", facts)


def _build(venv: Path, python: Path, requirements: str, pip_args: list[str]) -> None:
    """A venv cannot be moved, so the earlier one steps aside, and comes back if the build fails."""
    earlier = _earlier(venv)
    if venv.exists() and earlier.exists():  # What an interrupted build left.
        shutil.rmtree(venv)
    elif venv.exists():
        venv.rename(earlier)
    try:
        save(venv / _RECORD, {"building": True})
        write(venv / "requirements.txt", requirements, 0o600)  # An index's URL may hold a token.
        made = run(python, "-m", "venv", venv)
        if made.returncode != 0:
            raise StepError(f"{python} cannot make a venv: {complaint(made)}. On Debian, install python3-venv.")
        pip = run(venv / "bin/python", "-I", "-m", "pip", "install", "-r", venv / "requirements.txt", *pip_args)
        if pip.returncode != 0:
            raise StepError(f"pip failed: {complaint(pip)}.\nCorrect python_env_requirements or python_env_pip_args.")
    except (StepError, OSError):
        shutil.rmtree(venv, ignore_errors=True)
        if earlier.exists():
            earlier.rename(venv)
        raise
    shutil.rmtree(earlier, ignore_errors=True)
