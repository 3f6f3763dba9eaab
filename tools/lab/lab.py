"""A lab's life: its folder, network, volumes and containers."""

import fcntl
import hashlib
import ipaddress
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from tools.lab.engine import LabError, docker, docker_succeeds, ensure_engine
from tools.lab.image import VENV, ensure_image, ensure_venv
from tools.lab.node import Node

ROOT = Path(__file__).resolve().parents[2]
SOFTWARE = "/opt/software"
"""Where every node mounts `Lab.software`, read-only."""
INTERFACES = {"node1": "ens1", "node2": "eno2", "node3": "ib3", "node4": "enp4s0", "node5": "bond5"}

# Enough for nftables, py-spy, Docker and Apptainer inside a node. --privileged is refused on some CI machines.
_NODE_OPTIONS = (
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_NICE", "DAC_READ_SEARCH", "SYS_PTRACE")),
    *(f"--security-opt={name}=unconfined" for name in ("seccomp", "systempaths", "apparmor")),
    *(["--device=/dev/fuse"] if Path("/dev/fuse").exists() else []),
    "--shm-size=1g",
    "--tmpfs=/small:size=3m,mode=1777",
    "--volume=/var/lib/docker",
)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class Lab:
    cache: Path
    name: str

    @classmethod
    def from_environment(cls) -> Self:
        """By default the cache is in the main work tree, so that all work trees share one lab."""
        cache = os.environ.get("MUSTER_LAB_DIR")
        if not cache:
            ask = ["git", "rev-parse", "--path-format=absolute", "--git-common-dir"]
            cache = f"{subprocess.check_output(ask, cwd=ROOT, text=True).strip()}/../.cache/lab"
        return cls(Path(cache).resolve(), os.environ.get("MUSTER_LAB") or "dev")

    def sibling(self, number: int) -> Self:
        """The lab of one of the test processes that run side by side. The first has this lab itself."""
        return replace(self, name=f"{self.name}.{number}") if number else self

    def siblings(self) -> list[Self]:
        """Those that have been started."""
        return [replace(self, name=folder.name) for folder in self.folder.parent.glob(f"{self.name}.*")]

    @property
    def folder(self) -> Path:
        return self.cache / "labs" / self.name

    @property
    def software(self) -> Path:
        """Holds the programs that only some tests need. All labs share it."""
        return self.cache / "software"

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def inventory_file(self) -> Path:
        return self.folder / "inventory.yml"

    @property
    def _id(self) -> str:
        """The name of the network and the shared volume, and the start of the containers'."""
        return f"muster-{self.name}-{hashlib.sha256(bytes(self.cache)).hexdigest()[:6]}"

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Wait for the lab's other users: tests break nodes, so they take turns."""
        with ExitStack() as turn:
            # flock has no queue: without this one, a run of tests takes the lab again before a waiting one wakes.
            with locked(self.cache / f"{self.name}.next"):
                turn.enter_context(locked(self.cache / f"{self.name}.lock"))
            yield

    def nodes(self) -> list[Node]:
        if not self.inventory_file.exists():
            raise LabError(f"No lab is up in {self.folder}. Run `make lab-up`.")
        return self._nodes_in(self.subnet())

    def inventory(self, groups: Mapping[str, Sequence[Node]], host_vars: Mapping[str, Mapping[str, Any]]) -> str:
        def variables(node: Node) -> dict[str, Any]:
            return {
                "ansible_host": node.address,
                "ansible_user": node.user,
                "ansible_ssh_common_args": f"-F '{self.ssh_config}'",
                "job_venv": VENV,
                **host_vars.get(node.name, {}),
            }

        hosts = {group: {"hosts": {node.name: variables(node) for node in nodes}} for group, nodes in groups.items()}
        return json.dumps({group: members for group, members in hosts.items() if members["hosts"]}, indent=2)

    def up(self) -> None:
        """Start the lab. One that is up already is kept, unless its recipe has changed."""
        with locked(self.cache / "build.lock"):
            ensure_engine(self.cache / "dockerd.log")
            image = ensure_image()
            venv = ensure_venv(self.cache, image)
        recipe, stamp = json.dumps([image, str(venv), SOFTWARE, _NODE_OPTIONS]), self.folder / "recipe.json"
        with self.reserved():
            if stamp.exists() and stamp.read_text() == recipe and len(self._containers()) == len(INTERFACES):
                for node in self.nodes():
                    node.restore()
                return
            self._remove()
            self._create(image, venv)
            stamp.write_text(recipe)

    def down(self) -> None:
        with self.reserved():
            self._remove()

    def _create(self, image: str, venv: Path) -> None:
        self.folder.mkdir(parents=True, mode=0o700)
        self.software.mkdir(exist_ok=True)
        self.software.chmod(0o755)
        key = self.folder / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", key], check=True)
        public_key = key.with_suffix(".pub").read_text().strip()

        # Docker finds a free subnet, but keeps addresses across a restart only in one that was asked for.
        with locked(self.cache / "network.lock"):
            docker("network", "create", "--internal", self._id)
            subnet = self.subnet()
            docker("network", "rm", self._id)
            docker("network", "create", "--internal", f"--subnet={subnet}", f"--gateway={subnet[1]}", self._id)

        nodes = self._nodes_in(subnet)
        for node in nodes:
            docker(
                *("create", f"--name={node.container}", f"--hostname={node.name}", f"--label=muster.lab={self._id}"),
                *(f"--network={self._id}", f"--ip={node.address}"),
                *(f"--volume={self._id}:/shared", f"--volume={venv}:{VENV}:ro"),
                *(f"--volume={self.software}:{SOFTWARE}:ro", *_NODE_OPTIONS),
                *(image, "tini", "--", "boot.sh", node.interface, str(subnet[1]), public_key),
            )
            node.start()
        self._write_ssh_config(nodes, key)
        groups = {"master": nodes[:1], "workers": nodes[1:4], "spares": nodes[4:]}
        self.inventory_file.write_text(self.inventory(groups, {}))

    def _write_ssh_config(self, nodes: list[Node], key: Path) -> None:
        known_hosts = self.folder / "known_hosts"
        known_hosts.write_text(
            "".join(f"{n.address},[{n.address}]:2222 {n.read('/etc/ssh/ssh_host_ed25519_key.pub')}" for n in nodes)
        )
        self.ssh_config.write_text(
            "".join(f"Host {node.name}\n  HostName {node.address}\n" for node in nodes)
            + f'Host *\n  User trainer\n  IdentityFile "{key}"\n  IdentitiesOnly yes\n  BatchMode yes\n'
            + f'  UserKnownHostsFile "{known_hosts}"\n'
            + "  KexAlgorithms curve25519-sha256\n"  # The default costs a tenth of a second for each connection.
        )

    def _remove(self) -> None:
        if docker_succeeds("version"):
            # Before release 28.1, Docker can miscount a network's members when several join or leave at once. It then
            # refuses to remove the network until it is restarted. One `docker rm` would remove all nodes at once.
            for container in self._containers():
                docker("rm", "--force", "--volumes", container)
            for kind in ("network", "volume"):
                if docker_succeeds(kind, "inspect", self._id):
                    docker(kind, "rm", self._id)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _containers(self) -> list[str]:
        return docker("ps", "--all", "--quiet", f"--filter=label=muster.lab={self._id}").split()

    def subnet(self) -> ipaddress.IPv4Network:
        subnet = docker("network", "inspect", "--format={{(index .IPAM.Config 0).Subnet}}", self._id)
        return ipaddress.IPv4Network(subnet.strip())

    def _nodes_in(self, subnet: ipaddress.IPv4Network) -> list[Node]:
        return [
            Node(name, f"{self._id}-{name}", str(subnet[number]), interface)
            for number, (name, interface) in enumerate(INTERFACES.items(), start=11)
        ]
