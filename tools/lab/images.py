"""The root of the lab's job images.

It is all but empty and borrows the node's /usr and venv through MOUNTS, so it takes no time to build or copy.
"""

from tools.lab.image import VENV
from tools.lab.node import Node

MOUNTS = ["/usr:/usr:ro", f"{VENV}:{VENV}:ro", "/etc/alternatives:/etc/alternatives:ro"]
MARKER = "/etc/lab-image"
"""A file that only the images have."""

_ROOT = f"""
mkdir -p "$1" && cd "$1"
mkdir -p sbin usr .{VENV} etc/alternatives proc sys dev home shared work root tmp var/tmp
chmod 1777 tmp var/tmp && chmod 700 root
ln -s usr/bin usr/lib usr/lib64 .
grep ^root: /etc/passwd >etc/passwd && grep ^root: /etc/group >etc/group
cp /etc/ld.so.cache etc/
echo lab >.{MARKER}
"""


def make_root(node: Node, path: str) -> None:
    node.run(f"set -e; {_ROOT}", path, user="root")
