"""Runs as root in a node: reads one request a line, runs its command, and writes one reply a line.

`tools.lab.shells` passes this file's text to the node's Python. An empty line ends it.
"""

import json
import os
import pwd
import subprocess
import sys


def execute(argv: list[str], user: str, stdin: str) -> tuple[int, str, str]:
    """Return the exit code, the output and the error output."""
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        return 126, "", f"There is no user {user}."
    # Files and not pipes, because a process that the command leaves in the background would hold a pipe open.
    with (
        open(os.memfd_create("stdin"), "w+b") as given,
        open(os.memfd_create("stdout"), "w+b") as output,
        open(os.memfd_create("stderr"), "w+b") as errors,
    ):
        given.write(stdin.encode())
        given.seek(0)
        code = subprocess.call(
            argv,
            stdin=given,
            stdout=output,
            stderr=errors,
            env={"PATH": os.environ["PATH"], "HOME": account.pw_dir},
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(user, account.pw_gid),
            start_new_session=True,
        )
        output.seek(0)
        errors.seek(0)
        return code, output.read().decode(errors="replace"), errors.read().decode(errors="replace")


if __name__ == "__main__":
    while line := sys.stdin.readline().strip():
        request = json.loads(line)
        print(json.dumps(execute(**request) if request else None), flush=True)
