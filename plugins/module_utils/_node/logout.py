"""Surviving a logout under systemd-logind.

With KillUserProcesses, logind ends everything in an SSH session's cgroup, whether or not the user lingers. Lingering
only keeps the user's own systemd running, so a job must also move into a scope of that.
"""

from __future__ import annotations

import os
import pwd
import subprocess
import time

from .._job.model import Refusal
from .asking import text_of

_TIMEOUT = 20
_LOGIND = "org.freedesktop.login1"
_SYSTEMD = "org.freedesktop.systemd1"


def require_survivable() -> None:
    if _kills_at_logout() and _logind("Linger", "User", f"/user/_{os.getuid()}") != ["true"]:
        summary = "systemd would end the job at logout: KillUserProcesses is on there, and the user does not linger"
        raise Refusal(summary, "Run the prepare playbook, or `loginctl enable-linger` there.")


def _kills_at_logout() -> bool:
    return "/session-" in text_of("/proc/self/cgroup") and _logind("KillUserProcesses") == ["true"] and not _is_spared()


def outlast_session() -> None:
    """Let what this process starts from now on outlive the login."""
    if _kills_at_logout() and not _enter_scope():
        raise Refusal(
            "systemd would end the job at logout, and the user's own systemd gave it no scope",
            "See `systemctl --user status` there. On Debian, install dbus-user-session.",
        )


def _logind(name: str, interface: str = "Manager", path: str = "") -> list[str]:
    """The words of a property, less its type."""
    return _busctl("get-property", _LOGIND, f"/org/freedesktop/login1{path}", f"{_LOGIND}.{interface}", name).split()[
        1:
    ]


def _is_spared() -> bool:
    """As logind decides it, which spares root unless other users are excluded."""
    try:
        name = f'"{pwd.getpwuid(os.getuid()).pw_name}"'
    except KeyError:
        return False
    excluded, only = _logind("KillExcludeUsers")[1:], _logind("KillOnlyUsers")[1:]  # A list starts with its length.
    return name in (excluded or ['"root"']) or (bool(only) and name not in only)


def _enter_scope() -> bool:
    scope = f"muster-{os.urandom(6).hex()}.scope"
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
    while scope not in text_of("/proc/self/cgroup") and time.monotonic() < deadline:
        time.sleep(0.01)
    return scope in text_of("/proc/self/cgroup")


def _busctl(*words: str) -> str:
    """The answer, or nothing where there is no bus to ask."""
    try:
        done = subprocess.run(
            ["busctl", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
