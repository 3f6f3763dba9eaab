"""Surviving a logout under systemd-logind.

With KillUserProcesses, logind ends everything in an SSH session's cgroup, whether or not the user lingers. Lingering
only keeps the user's own systemd running, so a job must also move into a scope of that.
"""

from __future__ import annotations

import os
import pwd
import subprocess
import time
import uuid
from pathlib import Path

_TIMEOUT = 20
_LOGIND = "org.freedesktop.login1"
_SYSTEMD = "org.freedesktop.systemd1"


def outlast_session() -> str:
    """Let what this process starts from now on outlive the login. Returns a warning if it may not, else nothing."""
    if "/session-" not in _cgroup():
        return ""
    manager = ("/org/freedesktop/login1", f"{_LOGIND}.Manager")
    if _busctl("get-property", _LOGIND, *manager, "KillUserProcesses") != "b true" or _is_spared(manager):
        return ""
    user = (f"/org/freedesktop/login1/user/_{os.getuid()}", f"{_LOGIND}.User")
    if _busctl("get-property", _LOGIND, *user, "Linger") != "b true":
        return "systemd will end the job when SSH logs out. Run the prepare playbook, which turns lingering on."
    if not _enter_scope():
        return "systemd will end the job when SSH logs out, as it gave the job no scope. Install dbus-user-session."
    return ""


def _cgroup() -> str:
    try:
        return Path("/proc/self/cgroup").read_text(encoding="utf-8")
    except OSError:
        return ""


def _is_spared(manager: tuple[str, str]) -> bool:
    """As logind decides it, which spares root unless other users are excluded."""
    try:
        name = f'"{pwd.getpwuid(os.getuid()).pw_name}"'
    except KeyError:
        return False
    excluded, only = (
        _busctl("get-property", _LOGIND, *manager, setting).split()[2:]
        for setting in ("KillExcludeUsers", "KillOnlyUsers")
    )
    return name in (excluded or ['"root"']) or (bool(only) and name not in only)


def _enter_scope() -> bool:
    scope = f"muster-{uuid.uuid4().hex[:12]}.scope"
    properties = [
        ("PIDs", "au", "1", str(os.getpid())),
        ("Delegate", "b", "true"),  # Otherwise systemd stops the whole scope when one rank runs out of memory.
        ("TasksMax", "t", str(2**64 - 1)),
        ("CollectMode", "s", "inactive-or-failed"),
    ]
    call = ("call", _SYSTEMD, "/org/freedesktop/systemd1", f"{_SYSTEMD}.Manager", "StartTransientUnit")
    words = [word for entry in properties for word in entry]
    if not _busctl("--user", *call, "ssa(sv)a(sa(sv))", scope, "fail", str(len(properties)), *words, "0"):
        return False
    deadline = time.monotonic() + _TIMEOUT
    while scope not in _cgroup() and time.monotonic() < deadline:
        time.sleep(0.01)
    return scope in _cgroup()


def _busctl(*words: str) -> str:
    """The answer, or nothing where there is no bus to ask."""
    try:
        done = subprocess.run(
            ["busctl", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
