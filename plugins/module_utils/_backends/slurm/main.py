"""What the batch script runs: `batch FOLDER LAUNCH SRUN...` on the first node, and under srun `node FOLDER` on each.

`visit NOTE` is the step that lets the user into a node.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import importlib
import os
import signal
import sys


def main(role: str, root: str, *rest: str) -> int:
    sys.path.insert(0, os.path.abspath(__file__).rpartition("/muster_node/")[0])
    if role == "visit":
        return int(importlib.import_module("muster_node._backends.slurm.overlap").serve_node(root))
    # A warning may come during the imports. It waits until its handler is there.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGUSR1, signal.SIGINT, signal.SIGTERM))
    submission = importlib.import_module("muster_node._backends.slurm.submission").Submission.load(root)
    if role == "node":
        return int(importlib.import_module("muster_node._backends.slurm.node").serve(submission))
    if submission.launch.id != rest[0]:
        sys.exit(f"muster: a later launch of {submission.settings.name} has taken this script's place")
    return int(importlib.import_module("muster_node._backends.slurm.batch").BatchScript(submission, rest[1:]).run())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
