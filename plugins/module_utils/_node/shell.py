"""The environment that a job starts from: the node's own, then `job_setup`, then `job_venv`."""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import signal
import subprocess
import sys
import tempfile

from .._job.model import Refusal
from .._job.placeholders import expand_path
from .._job.plan import Site
from .._job.settings import Settings

# As `set -e`, but for the user's own lines alone: the files that they source often let a command fail on purpose.
_STOP_AT_FAILURE = (
    """trap '_muster_rc=$?; if [ "${#BASH_SOURCE[@]}" -le 1 ]; then"""
    """ echo "failed: $BASH_COMMAND" >&2; exit "$_muster_rc"; fi' ERR"""
)
_LOGIN_SECONDS = 120
_OF_THE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "SSH_TTY")


def prepare_site(settings: Settings, host: str, source_dir: str) -> Site:
    home = os.path.expanduser("~")
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("MUSTER_", "_MUSTER_"))}
    environ.update(MUSTER_JOB=settings.name, MUSTER_SOURCE=source_dir)
    if settings.fold:
        environ["MUSTER_FOLD"] = settings.fold
    before = dict(environ)
    if settings.setup:
        start = f"cd {shlex.quote(_setup_dir(settings, environ, home, source_dir))} || exit"
        lines = [start, _STOP_AT_FAILURE, *settings.setup]
        environ = _exports(["bash", "-l"], lines, environ, settings.start_timeout, "job_setup")
    else:
        # Without a login shell, the places that pip installs into may be missing from the PATH.
        path = environ.get("PATH", os.defpath).split(":")
        path += [folder for folder in (f"{home}/.local/bin", os.path.dirname(sys.executable)) if folder not in path]
        environ["PATH"] = ":".join(path)
    venv = ""
    if settings.venv:
        venv = os.path.normpath(expand_path(settings.venv, environ, settings.venv_variable, home, home))
        environ = environ if settings.image else _activate(venv, environ, settings)
    kept = {name: value for name, value in environ.items() if name not in _OF_THE_SHELL}
    exported = tuple(name for name in kept if kept[name] != before.get(name))
    return Site(host, home, os.getuid(), kept, source_dir, venv, exported)


def login_environ() -> dict[str, str]:
    """What the user has after logging in. A command that SSH runs gets less, often not even the site's PATH."""
    environ = _exports(["bash", "-l"], [], dict(os.environ), _LOGIN_SECONDS, "the login profile")
    return {name: value for name, value in environ.items() if name not in _OF_THE_SHELL}


def _setup_dir(settings: Settings, environ: dict[str, str], home: str, source_dir: str) -> str:
    """The working directory, unless it takes the set-up lines to name or make it."""
    fallback = source_dir or home
    with contextlib.suppress(Refusal):
        workdir = expand_path(settings.workdir or fallback, environ, "job_workdir", home, fallback)
        if os.path.isdir(workdir):
            return workdir
    return fallback


def _activate(prefix: str, environ: dict[str, str], settings: Settings) -> dict[str, str]:
    if not os.path.isdir(f"{prefix}/bin"):
        raise Refusal(f"the venv {prefix} was not found", f"Create it there, or correct {settings.venv_variable}.")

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
        environ = _exports(["bash"], lines, environ, settings.start_timeout, settings.venv_variable)
    # A venv that was moved still names its old place in its own script.
    return with_prefix({**environ, **own})


def _exports(shell: list[str], lines: list[str], environ: dict[str, str], timeout: float, what: str) -> dict[str, str]:
    """Run the lines and return the environment that they leave. Files, since a background command would hold a pipe."""
    with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as dump, tempfile.TemporaryFile() as output:
        script.write(os.fsencode("\n".join([*lines, "", f"/usr/bin/env -0 > /proc/self/fd/{dump.fileno()}", ""])))
        script.flush()
        process = subprocess.Popen(
            [*shell, f"/proc/self/fd/{script.fileno()}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environ,
            pass_fds=(script.fileno(), dump.fileno()),
            start_new_session=True,
        )
        try:
            problem = f"exited with {process.wait(timeout)}"
        except subprocess.TimeoutExpired:
            problem = f"did not finish in {timeout:g} s (job_start_timeout)"
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        failed = process.wait()
        entries = [os.fsdecode(entry).partition("=") for entry in dump.read().split(b"\0") if entry]
        if entries and not failed:
            return {name: value for name, _sign, value in entries}
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
        said = output.read().decode(errors="replace").replace(f"/proc/self/fd/{script.fileno()}", what).strip()
    last = f" ({said.splitlines()[-1]})" if said else ""
    raise Refusal(f"{what} {problem}{last}", f"Correct {what} so that it runs to its end on this host.", detail=said)
