"""Running a user's lines in bash, and reading what they leave behind."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from typing import Mapping, Sequence

from .._job import credentials
from .._job.model import Refusal
from .._job.shell_state import ShellState

# Bash would read the profiles by itself, but never come back from one that ends in `exec zsh`.
_PROFILES = r"""
shopt -s extdebug
trap '[[ $BASH_SUBSHELL != 0 || $BASH_COMMAND != exec\ [!0-9\<\>{\&]* ]]' DEBUG
[ ! -r /etc/profile ] || . /etc/profile
for _muster_profile in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [ -r "$_muster_profile" ]; then . "$_muster_profile"; break; fi
done
trap - DEBUG
shopt -u extdebug
set +ET
"""
# A file with CRLF line ends is read from a copy without them. This is no function, since the variables that a file
# declares would be local to it.
_SOURCE = r"""
_muster_file=$1
shift
if [ -f "$_muster_file" ] && _muster_text=$(<"$_muster_file") && [[ $_muster_text$'\n' == *$'\r\n'* ]]; then
    _muster_text=${_muster_text//'${BASH_SOURCE[0]}'/'$BASH_SOURCE'}$'\n'
    _muster_text=${_muster_text//'${BASH_SOURCE}'/'$BASH_SOURCE'}
    _muster_text=${_muster_text//'$BASH_SOURCE'/"$_muster_file"}
    builtin source /dev/fd/9 "$@" 9<<<"${_muster_text//$'\r\n'/$'\n'}"
else
    builtin source "$_muster_file" "$@"
fi
"""
ANY_LINE_ENDS = f"""
unalias -a
shopt -s expand_aliases
_muster_source={shlex.quote(_SOURCE)}
alias source='builtin source /dev/fd/8 8<<<"$_muster_source"' .=source
"""
"""After these lines, `source` takes a file with CRLF line ends."""
# As `set -e`, but for the user's own lines alone: the files that they source often let a command fail on purpose.
STOP_AT_FAILURE = (
    """trap '_muster_rc=$?; if [ "${#BASH_SOURCE[@]}" -le 1 ]; then"""
    """ echo "failed: $BASH_COMMAND" >&2; exit "$_muster_rc"; fi' ERR"""
)
_ALIASED = re.compile(r'builtin source /dev/fd/8 (.*?) ?8<<< ?"\$_muster_source"')
_RESOURCES = range(16)


@dataclass(frozen=True)
class Aftermath:
    environ: dict[str, str]
    state: ShellState


def run(lines: Sequence[str], environ: Mapping[str, str], timeout: float, what: str, *, login: bool) -> Aftermath:
    """`what` names the lines in a refusal. They use files, since a background command would hold a pipe open."""
    with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as dump, tempfile.TemporaryFile() as output:
        last = f"_MUSTER_UMASK=$(umask) /usr/bin/env -0 > /proc/self/fd/{dump.fileno()}"
        first = [f"eval {_one_line(_PROFILES * login + ANY_LINE_ENDS)}"]
        script.write(os.fsencode("\n".join([*first, *lines, "", last, ""])))
        script.flush()
        process = subprocess.Popen(
            ["bash", *(["--noprofile", "-l"] if login else []), f"/proc/self/fd/{script.fileno()}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environ,
            pass_fds=(script.fileno(), dump.fileno()),
            start_new_session=True,
        )
        began, timer = time.monotonic(), threading.Timer(timeout, _kill_group, [process.pid])
        timer.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # so that its limits can still be read
        is_late = time.monotonic() - began >= timeout
        timer.cancel()
        timer.join()
        entries = [os.fsdecode(entry).partition("=") for entry in dump.read().split(b"\0") if entry]
        left = {name: _unaliased(value) for name, _sign, value in entries}
        state = _state_of(process.pid, int(left.pop("_MUSTER_UMASK"), 8)) if left else ShellState()
        _kill_group(process.pid)
        code = process.wait()
        if left and not code:
            return Aftermath(left, state)
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
        said = output.read().decode(errors="replace").replace(f"/proc/self/fd/{script.fileno()}", what)
    said = credentials.hidden(_unaliased(said).strip())
    problem = f"did not finish in {timeout:g} s (job_start_timeout)" if is_late else f"exited with {code}"
    ending = f" ({said.splitlines()[-1]})" if said else ""
    raise Refusal(f"{what} {problem}{ending}", f"Correct {what} so that it runs to its end on this host.", detail=said)


def _one_line(text: str) -> str:
    """One word for bash, so that the line numbers in its messages stay near the user's."""
    return "$'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


def _unaliased(text: str) -> str:
    """Bash expands the alias in its messages, and in the functions that it exports."""
    return _ALIASED.sub(r"source \1", text)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _state_of(pid: int, umask: int) -> ShellState:
    limits = ((which, *resource.prlimit(pid, which)) for which in _RESOURCES)
    nice, cpus = os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid)
    return ShellState(
        tuple(limit for limit in limits if limit[1:] != resource.getrlimit(limit[0])),
        umask,
        None if nice == os.getpriority(os.PRIO_PROCESS, 0) else nice,
        () if cpus == os.sched_getaffinity(0) else tuple(sorted(cpus)),
    )
