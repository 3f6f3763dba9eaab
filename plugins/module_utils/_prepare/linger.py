"""Have systemd keep a user's processes and shared memory after the last logout."""

from __future__ import annotations

import os
import pwd
import socket
from typing import Any, Mapping

from .base import Machine, Outcome, StepError, complaint, run, save, skip, write


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    try:
        account = pwd.getpwnam(params["user"]) if params["user"] else pwd.getpwuid(machine.uid)
    except KeyError:
        raise StepError(f"There is no user {params['user'] or machine.uid}. Correct linger_user.") from None
    user = account.pw_name
    facts = {"user": user}
    if not (machine.top / "run/systemd/seats").is_dir():
        return skip("No systemd-logind runs here, so a logout ends no job.", facts)

    # Whoever turns lingering on notes that it was off. Homes may be shared, hence the host's name.
    root_note = machine.record(f"linger-{user}")
    user_note = machine.top / account.pw_dir.lstrip("/") / f".local/state/muster/linger-{socket.gethostname()}.json"
    lingers = (machine.top / "var/lib/systemd/linger" / user).exists()
    if params["state"] == "present":
        if not lingers:
            _switch(machine, account, "enable")
            if not machine.check:
                save(root_note if machine.uid == 0 else user_note, {"lingered": False})
        return Outcome(not lingers, f"Lingering is on for {user}.", facts)

    if account.pw_uid != machine.uid or root_note.exists():
        machine.require_root(f"Turning lingering off for {user}", facts)
    # Path.exists would raise where root may not enter the home, as on NFS.
    notes = [note for note in (root_note, user_note) if os.path.exists(note)]
    if not notes:
        return Outcome(False, "Nothing to undo.", facts)
    _switch(machine, account, "disable")
    if not machine.check:
        for note in notes:
            write(note, None)
    return Outcome(True, f"Lingering is off for {user}.", facts)


def _switch(machine: Machine, account: pwd.struct_passwd, verb: str) -> None:
    """Try without root first: polkit lets users do this for themselves on most systems."""
    command, facts = f"`loginctl {verb}-linger {account.pw_name}`", {"user": account.pw_name}
    if machine.check:
        action = "set-self-linger" if account.pw_uid == machine.uid else "set-user-linger"
        if run("pkcheck", "--action-id", f"org.freedesktop.login1.{action}", "--process", str(os.getpid())).returncode:
            machine.require_root(command, facts)
        return
    loginctl = run("loginctl", "--no-ask-password", f"{verb}-linger", str(account.pw_uid))
    if loginctl.returncode != 0:
        machine.require_root(command, facts)
        raise StepError(f"{command} failed: {complaint(loginctl)}. See `systemctl status systemd-logind`.")
