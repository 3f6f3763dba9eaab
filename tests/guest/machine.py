"""A QEMU guest with a kernel of its own, for what containers cannot show.

`python -m tests.guest.machine up` boots it and `down` ends it; its disk forgets everything then. It has systemd, the
users root, admin (sudo) and plain, and two NUMA nodes: cores 0-1 and 2-3. It can reach nothing outside itself.
"""

import argparse
import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tests.guest import image
from tools.lab.lab import ROOT
from tools.lab.waiting import until

RUN = ROOT / ".cache/guest"
INVENTORY = RUN / "inventory.json"
USERS = ("root", "admin", "plain")
# A PCI device on each NUMA node, for tests to pass off as a GPU or an adapter.
PCI_DEVICES = ("0000:1b:00.0", "0000:9d:00.0")
_AS_A_USER: dict[str, Any] = {
    "cwd": ROOT,
    "stdin": subprocess.DEVNULL,
    # Molecule's own settings would follow the tests into the playbook.
    "env": {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
}


class Guest:
    def up(self) -> None:
        self.down()
        built = image.build()
        RUN.mkdir(parents=True)
        # In /tmp, because a socket's path has 108 bytes at most.
        sockets = tempfile.mkdtemp(prefix="muster-", dir="/tmp")
        (RUN / "sockets").symlink_to(sockets)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (RUN / "known_hosts").write_text(f"guest {(built / 'host_key.pub').read_text()}")
        (RUN / "ssh_config").write_text(
            f'HostName 127.0.0.1\nPort {port}\nIdentityFile "{built}/user_key"\nIdentitiesOnly yes\nBatchMode yes\n'
            f'HostKeyAlias guest\nUserKnownHostsFile "{RUN}/known_hosts"\nKexAlgorithms curve25519-sha256\n'
            f"ControlMaster auto\nControlPersist 300\nControlPath {sockets}/%r\nConnectTimeout 5\n"
        )
        host = {
            "ansible_user": "admin",
            "ansible_ssh_args": f"-F '{RUN}/ssh_config'",
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_pipelining": True,
            "ansible_timeout": 60,
        }
        INVENTORY.write_text(json.dumps({"master": {"hosts": {"guest": host}}}))
        subprocess.run(_qemu(built, port), cwd=RUN, stdin=subprocess.DEVNULL, check=True)
        self._await_boot(other_than="")

    def down(self) -> None:
        if not RUN.exists():
            return
        for user in USERS:
            self.log_out(user)
        with suppress(FileNotFoundError, ProcessLookupError):
            pid = int((RUN / "qemu.pid").read_text())
            process = os.pidfd_open(pid)
            if str(RUN / "qemu.pid") in Path(f"/proc/{pid}/cmdline").read_text():
                signal.pidfd_send_signal(process, signal.SIGKILL)
                select.select([process], [], [], 30)
            os.close(process)
        shutil.rmtree((RUN / "sockets").resolve(), ignore_errors=True)
        shutil.rmtree(RUN)

    def reboot(self) -> None:
        boot = self.run("cat /proc/sys/kernel/random/boot_id")
        self.run("systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot --force")
        for user in USERS:
            self.log_out(user)
        self._await_boot(other_than=boot)

    def _await_boot(self, other_than: str) -> None:
        def booted() -> bool:
            script = "systemctl is-system-running --wait >/dev/null; cat /proc/sys/kernel/random/boot_id"
            with suppress(subprocess.TimeoutExpired):  # A reboot cuts the connection without a word.
                answer = self.ssh(script, "root", "-oControlPath=none", "-oServerAliveInterval=3")
                return answer.returncode == 0 and answer.stdout.strip() != other_than
            return False

        until(booted, 300)

    def ssh(self, script: str, user: str = "root", *options: str) -> subprocess.CompletedProcess[str]:
        argv = ["ssh", "-F", str(RUN / "ssh_config"), *options, f"{user}@guest", script]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90, check=False)

    def run(self, script: str, user: str = "root") -> str:
        """Run shell text that must succeed, and return its output."""
        done = self.ssh(script, user)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, path: str, text: str, user: str = "root") -> None:
        """Write an executable file. A relative path starts at the user's home."""
        self.run(f"printf %s {shlex.quote(text)} | install -D /dev/stdin {shlex.quote(path)}", user)

    def log_out(self, user: str) -> None:
        """Close the one SSH connection that `run` and Ansible share for this user."""
        argv = ["ssh", "-F", str(RUN / "ssh_config"), "-O", "exit", f"{user}@guest"]
        subprocess.run(argv, capture_output=True, check=False)

    def play(
        self, playbook: str | Path, *flags: str, user: str = "admin", fails: bool = False, **variables: object
    ) -> str:
        """Run one of the collection's playbooks, by name, or any other, by path, and return its output."""
        argv = _playbook_command(playbook, flags, {"ansible_user": user, **variables})
        done = subprocess.run(argv, **_AS_A_USER, capture_output=True, text=True, timeout=300, check=False)
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def playing(self, playbook: str, **variables: object) -> Iterator[None]:
        """Start a playbook, and kill it when the block ends, as a cancel in AWX does."""
        argv = _playbook_command(playbook, (), variables)
        with subprocess.Popen(argv, **_AS_A_USER, start_new_session=True) as play:
            try:
                yield
            finally:
                os.killpg(play.pid, signal.SIGKILL)


def _playbook_command(playbook: str | Path, flags: Sequence[str], variables: Mapping[str, object]) -> list[str]:
    path = playbook if isinstance(playbook, Path) else f"playbooks/{playbook}.yml"
    program = Path(sys.executable).with_name("ansible-playbook")
    return [str(program), str(path), *flags, "-i", str(INVENTORY), "-e", json.dumps(variables)]


def _qemu(built: Path, port: int) -> list[str]:
    argv = ["qemu-system-x86_64", "-machine", "q35", "-accel", "tcg", "-nodefaults", "-display", "none"]
    argv += ["-smp", "4,sockets=2", "-m", "1G", "-serial", "file:console.log", "-daemonize"]
    argv += ["-pidfile", str(RUN / "qemu.pid"), "-kernel", str(built / "vmlinuz"), "-initrd", str(built / "initrd.img")]
    argv += ["-append", "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off cryptomgr.notests"]
    argv += ["-drive", f"id=disk,file={built / 'disk.raw'},format=raw,if=none,snapshot=on"]
    argv += ["-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"]
    for device in ("virtio-blk-pci,drive=disk", "virtio-net-pci,netdev=net,romfile=", "virtio-rng-pci"):
        argv += ["-device", f"{device},bus=pcie.0"]
    for node, address in enumerate(PCI_DEVICES):
        bus = int(address.split(":")[1], 16) - 1
        argv += ["-object", f"memory-backend-ram,id=memory{node},size=512M"]
        argv += ["-numa", f"node,nodeid={node},cpus={2 * node}-{2 * node + 1},memdev=memory{node}"]
        argv += ["-device", f"pxb-pcie,id=root{node},bus=pcie.0,bus_nr={bus},numa_node={node}"]
        argv += ["-device", f"pcie-root-port,id=port{node},bus=root{node},chassis={node + 1}"]
        argv += ["-device", f"pci-testdev,bus=port{node}"]
    return argv


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--inventory", type=Path, help="with up: also write the guest's inventory here")
    arguments = parser.parse_args()
    if arguments.action == "down":
        Guest().down()
        return
    Guest().up()
    if arguments.inventory:
        shutil.copy(INVENTORY, arguments.inventory)


if __name__ == "__main__":
    main()
