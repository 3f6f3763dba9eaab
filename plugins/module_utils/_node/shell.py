"""The environment that a job starts from: the node's own, then `job_setup`, then `job_venv`."""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import sys
from dataclasses import replace

from .._job.model import Refusal
from .._job.placeholders import expand_path
from .._job.plan import Site
from .._job.settings import Settings
from .._job.shell_state import ShellState
from . import bash, import_roots, nccl
from .storage import is_noexec

_LOGIN_SECONDS = 120
_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "SSH_TTY")
_PROJECT_ENVIRONMENTS = {"uv.lock": ".venv", "poetry.lock": ".venv", "pixi.lock": ".pixi/envs/default"}


def prepare_site(settings: Settings, host: str, source_dir: str) -> Site:
    home = os.path.expanduser("~")
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("MUSTER_", "_MUSTER_"))}
    environ.update(MUSTER_JOB=settings.name, MUSTER_SOURCE=source_dir)
    if settings.fold:
        environ["MUSTER_FOLD"] = settings.fold
    if settings.values:
        environ["MUSTER_RUN"] = settings.run
    before, state, moved_to, venv = dict(environ), ShellState(), "", ""
    if settings.setup:
        start = _setup_dir(settings, environ, home, source_dir)
        if source_dir and os.path.exists(f"{start}/pyproject.toml"):
            # Poetry names its usual place after the project's path, so each checked source would leave a venv there.
            environ.setdefault("POETRY_VIRTUALENVS_IN_PROJECT", "true")
        lines = [f"cd {shlex.quote(start)} || exit", bash.STOP_AT_FAILURE, *settings.setup]
        left = bash.run(lines, environ, settings.start_timeout, "job_setup", login=True)
        environ, state, cwd = left.environ, left.state, left.environ.get("PWD", start)
        moved_to = cwd if _follows(settings, start, cwd) else ""
        if not settings.image and all(
            environ.get(name) == before.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")
        ):
            venv = _project_environment(cwd) or _project_environment(start)
    else:
        # Without a login shell, the places that pip installs into may be missing from the PATH.
        path = environ.get("PATH", os.defpath).split(":")
        path += [folder for folder in (f"{home}/.local/bin", os.path.dirname(sys.executable)) if folder not in path]
        environ["PATH"] = ":".join(path)
    if settings.venv:
        venv = _named_venv(settings, environ, home, source_dir)
    if venv and not settings.image:
        environ = _activate(venv, environ, settings)
    kept = {name: value for name, value in environ.items() if name not in _OF_THE_SHELL}
    exported = tuple(name for name in kept if kept[name] != before.get(name))
    for name in (name for name in exported if kept[name].endswith("\r")):
        summary = f"job_setup has left a carriage return at the end of {name}, from a file with Windows line ends"
        raise Refusal(summary, "Save that file with LF line ends, for example with dos2unix.")
    given = {**kept, **settings.env}
    kept = {**nccl.site_choice(given, home), **nccl.log_level(given, home), **kept}
    site = Site(host, home, os.getuid(), kept, source_dir, venv, exported, shell=state, moved_to=moved_to)
    return site if settings.image else replace(site, imports=import_roots.on_host(settings, source_dir, kept))


def login_environ() -> dict[str, str]:
    """What the user has after logging in. A command that SSH runs gets less, often not even the site's PATH."""
    environ = bash.run([], os.environ, _LOGIN_SECONDS, "the login profile", login=True).environ
    return {name: value for name, value in environ.items() if name not in _OF_THE_SHELL}


def _setup_dir(settings: Settings, environ: dict[str, str], home: str, source_dir: str) -> str:
    """The working directory, unless it takes the set-up lines to name or make it."""
    fallback = source_dir or home
    with contextlib.suppress(Refusal):
        workdir = expand_path(settings.workdir or fallback, environ, "job_workdir", home, fallback)
        if os.path.isdir(workdir):
            return workdir
    return fallback


def _follows(settings: Settings, start: str, cwd: str) -> bool:
    """Whether a `cd` in the set-up lines holds for the ranks. One that leads away from their program was a detour."""
    program = settings.command[settings.command[0] == "-m" :][:2]
    names = [name for word in program for name in (word, word.partition(".")[0], f"{word}.py") if name]
    is_detour = any(os.path.exists(f"{start}/{name}") and not os.path.exists(f"{cwd}/{name}") for name in names)
    return os.path.normpath(start) != cwd and not (settings.workdir or settings.image or is_detour)


def _project_environment(folder: str) -> str:
    """The one that uv, Poetry or pixi has built beside its lock file."""
    built = (f"{folder}/{place}" for lock, place in _PROJECT_ENVIRONMENTS.items() if os.path.exists(f"{folder}/{lock}"))
    return next((prefix for prefix in built if os.path.exists(f"{prefix}/bin/python")), "")


def _named_venv(settings: Settings, environ: dict[str, str], home: str, source_dir: str) -> str:
    """A relative path starts at the home, or at the snapshot if only that has it."""
    places = [expand_path(settings.venv, environ, settings.venv_variable, home, base) for base in (home, source_dir)]
    return os.path.normpath(next(filter(os.path.isdir, places if source_dir else ()), places[0]))


def _activate(prefix: str, environ: dict[str, str], settings: Settings) -> dict[str, str]:
    if not os.path.isdir(f"{prefix}/bin"):
        raise Refusal(f"the venv {prefix} was not found", f"Create it there, or correct {settings.venv_variable}.")
    if is_noexec(prefix) and glob.glob(f"{glob.escape(prefix)}/lib/python*/site-packages/*/*.so"):
        summary = f"the venv {prefix} is on a filesystem that is mounted noexec, so its libraries cannot be loaded"
        raise Refusal(summary, f"Put it on another filesystem, and set {settings.venv_variable} or job_state_dir.")

    def with_prefix(variables: dict[str, str]) -> dict[str, str]:
        path = variables.get("PATH", os.defpath)
        return {**variables, "PATH": path if path.startswith(f"{prefix}/bin:") else f"{prefix}/bin:{path}"}

    if os.path.isdir(f"{prefix}/conda-meta"):
        own = {"CONDA_PREFIX": prefix, "CONDA_DEFAULT_ENV": os.path.basename(prefix)}
        hooks = sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/activate.d/*.sh"))
        environ = with_prefix({**environ, **own})
    else:
        own = {"VIRTUAL_ENV": prefix}
        hooks = glob.glob(f"{glob.escape(prefix)}/bin/activate")
    if hooks:
        lines = [f". {shlex.quote(hook)}" for hook in hooks]
        environ = bash.run(lines, environ, settings.start_timeout, settings.venv_variable, login=False).environ
    # A venv that was moved still names its old place in its own script.
    return with_prefix({**environ, **own})
