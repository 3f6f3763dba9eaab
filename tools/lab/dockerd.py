"""A Docker engine inside a node, and an image in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tools.lab import images
from tools.lab.node import Node
from tools.lab.waiting import until

START = """
if docker version >/dev/null 2>&1; then exit; fi
python3 - <<'END'
import ctypes
MS_REMOUNT_BIND = 32 | 4096
for _device, path, kind, *_rest in map(bytes.split, open("/proc/mounts", "rb")):
    if kind.startswith(b"cgroup"):
        ctypes.CDLL(None).mount(None, path, None, MS_REMOUNT_BIND, None)
END
# With cgroup v2, a group that hands out controllers may hold no process itself.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir -p /sys/fs/cgroup/node
    xargs -n 1 </sys/fs/cgroup/cgroup.procs >/sys/fs/cgroup/node/cgroup.procs 2>/dev/null
    sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi
rm -rf /run/docker /run/docker.pid
setsid dockerd --iptables=false --ip-forward=false --ip-masq=false --bridge=none </dev/null >/var/log/dockerd.log 2>&1 &
"""
_STOP = '[ ! -e /run/docker.pid ] || kill "$(cat /run/docker.pid)"'


@dataclass(frozen=True)
class Docker:
    image: str = "lab/image:1"
    archive: str = "/shared/docker-image.tar"

    @property
    def settings(self) -> dict[str, Any]:
        """The variables that run a job in the image. A node may not lift its limit on locked memory."""
        return {"job_image": self.image, "job_mounts": images.MOUNTS, "job_ulimits": {"stack": 67108864}}

    def containers(self, *nodes: Node) -> list[str]:
        return [name for node in nodes for name in node.run("docker ps -a --format '{{.Names}}'", user="root").split()]

    def build(self, node: Node, name: str) -> None:
        """Each build has an id of its own. As in many real images, the entry point is of no use to a job."""
        images.make_root(node, "/tmp/image-root")
        changes = "-c 'ENV PATH=/usr/bin FROM_IMAGE=yes' -c 'WORKDIR /work' -c 'ENTRYPOINT [\"false\"]'"
        node.run(
            f'tar -cC /tmp/image-root . | docker import {changes} - "$1"; rm -r /tmp/image-root', name, user="root"
        )


def start_engines(nodes: Sequence[Node]) -> Docker:
    """Also after a node's restart. The caller has reserved the lab."""
    docker = Docker()
    for node in nodes:
        node.run(START, user="root")
    for node in nodes:
        _await(node, "docker version")
        if not node.exists(docker.archive):
            docker.build(node, docker.image)
            node.run('docker save "$1" >"$2.new" && mv "$2.new" "$2"', docker.image, docker.archive, user="root")
        node.run('docker image inspect "$1" || docker load --input "$2"', docker.image, docker.archive, user="root")
    return docker


def remove_containers(nodes: Sequence[Node]) -> None:
    """Docker refuses to remove one that it is removing by itself, so what counts is that none is left."""
    script = "docker ps --all --quiet | xargs -r docker rm --force >/dev/null; docker ps --all --quiet"
    for node in filter(Node.is_running, nodes):
        until(lambda node=node: not node.run(script, user="root"))  # type: ignore[misc]


def stop_engines(nodes: Sequence[Node]) -> None:
    remove_containers(nodes)
    for node in filter(Node.is_running, nodes):
        node.run(_STOP, user="root")
        _await(node, "[ ! -e /run/docker.pid ]")


@contextmanager
def engines(nodes: Sequence[Node]) -> Iterator[Docker]:
    try:
        yield start_engines(nodes)
    finally:
        stop_engines(nodes)


def _await(node: Node, script: str) -> None:
    until(lambda: node.run(f"if {script} >/dev/null 2>&1; then echo yes; fi", user="root"))
