"""Many light nodes inside one lab node.

A blade has its own sshd, network, process table, host name, boot id and small disk, and an address in the lab's subnet.
All of it lives in namespaces that end with this process, so nothing is left to clear up.
"""

import contextlib
import ipaddress
import json
import os
import shlex
import subprocess
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tools.lab.engine import LabError
from tools.lab.lab import Lab
from tools.lab.node import Node, Process

COMMON = "/mnt/common"
"""A folder that the blades of one rack share."""
HOME = "/home/trainer"
MOST_RACKS = 14
"""Each takes 256 addresses, and Docker's smallest subnets have 4096."""

_END = "-- end of output, status "
_MOUNT = """python3 -ISc 'import ctypes, os, sys
source, target, kind, flags, options = map(os.fsencode, sys.argv[1:])
sys.exit(ctypes.CDLL(None).mount(source, target, kind, int(flags), options))'"""
"""The node image has no mount(8)."""
_MS_BIND = 4096
_BOOT = f"""
nsenter --target 1 --net ip link add link "$1" name "b$$" address "$2" netns $$ type macvlan mode bridge
ip link set "b$$" name net0 up
ip link set lo up
ip address add "$3" dev net0
hostname "$4"
{_MOUNT} "/mnt/$4" {HOME} none {_MS_BIND} ''
trap 'ip link delete net0 2>&-' EXIT
unshare --pid --fork --mount-proc tini -- bash
"""


def tmpfs(folder: str) -> str:
    """The command that gives a blade a folder of its own."""
    return f"{_MOUNT} own {folder} tmpfs 0 mode=755"


class _Shell:
    """A root shell that stays open, since `docker exec` costs more than most commands do."""

    def __init__(self, node: Node, *argv: str) -> None:
        self._turn = threading.Lock()
        self._process = subprocess.Popen(
            ["docker", "exec", "--interactive", node.container, *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )

    def run(self, script: str) -> str:
        assert self._process.stdin
        assert self._process.stdout
        with self._turn:
            with contextlib.suppress(BrokenPipeError):
                print(f'(eval {shlex.quote(script)}) </dev/null; echo "{_END}$?"', file=self._process.stdin, flush=True)
            lines = []
            for line in self._process.stdout:
                text, end, status = line.partition(_END)
                lines.append(text)
                if end and int(status):
                    break
                if end:
                    return "".join(lines)
        raise LabError(f"`{script}` failed: {''.join(lines)}")

    def close(self) -> None:
        self._process.communicate("exit\n")  # Docker does not always pass the end of input on.


class Blade:
    def __init__(self, rack: "Rack", name: str, address: ipaddress.IPv4Interface) -> None:
        self.rack, self._interface = rack, address
        self._shell: _Shell | None = None
        self.name, self.address = name, str(address.ip)
        self.home = f"/mnt/{name}"
        """Where the rack sees this blade's home, also while the blade is down."""

    @property
    def is_running(self) -> bool:
        return self._shell is not None

    def start(self) -> None:
        node = self.rack.node
        # The same hardware address after a restart, or peers would go on sending to the old one.
        hardware = f"02:6d:{self._interface.ip.packed.hex(':')}"
        enter = ("nsenter", f"--target={self.rack.pid}", "--mount", "unshare", "--net", "--uts", "--mount")
        boot = ("bash", "-ec", _BOOT, "boot", node.interface, hardware, str(self._interface), self.name)
        self._shell = _Shell(node, *enter, *boot)
        boot_id = f"{self.home}.boot-{uuid.uuid4()}"
        self.run(f"""echo {boot_id[-36:]} >{boot_id}
            {_MOUNT} {boot_id} /proc/sys/kernel/random/boot_id none {_MS_BIND} ''
            {self.rack.at_boot(self)}
            /usr/sbin/sshd -o PidFile=none -o LogLevel=VERBOSE -E {self.home}.sshd
            timeout 60 bash -c 'until ss -Hltn "sport = 22" | grep -q .; do sleep 0.05; done'""")

    def run(self, script: str) -> str:
        """Run a shell script as root and return its output. One that fails raises LabError."""
        if self._shell is None:
            raise LabError(f"{self.name} is down.")
        return self._shell.run(script)

    def processes(self) -> list[Process]:
        """The user's live processes, less sshd's own."""
        table = self.run("ps -ww -u trainer -o stat=,pid=,ppid=,args= || true") if self._shell else ""
        return [
            Process(int(pid), int(parent), command)
            for state, pid, parent, command in (line.split(None, 3) for line in table.splitlines())
            if not state.startswith("Z") and not command.startswith(("sshd", "[sshd"))
        ]

    def has_process(self, pid: int) -> bool:
        return self.is_running and bool(self.run(f"[ ! -e /proc/{pid}/exe ] || echo yes"))

    def sessions(self) -> int:
        """How many commands and transfers sshd has served."""
        return int(self.run(f"grep -c '^Starting session' {self.home}.sshd || true"))

    def processor_seconds(self) -> float:
        """Of all its processes so far, the ended ones too."""
        fields = (line.rpartition(")")[2].split() for line in self.run("cat /proc/*/stat 2>&- || true").splitlines())
        return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")

    def stop(self) -> None:
        """End the blade at once. Its connections are closed, and its disk is kept."""
        if self._shell:
            self._shell.close()
            self._shell = None

    def cut_power(self) -> None:
        """Like `stop`, but no peer hears of it."""
        self.run("ip link delete net0")
        self.stop()

    def cut_off(self, peers: Sequence["Blade"] = (), seconds: float = 0) -> None:
        """Drop all traffic with these blades, or else with everybody, for so long or else until `restore`."""
        addresses = "{ " + ", ".join(peer.address for peer in peers) + " }"
        incoming, outgoing = (f"ip saddr {addresses}", f"ip daddr {addresses}") if peers else ("iif net0", "oif net0")
        rules = f"""table inet faults {{
            chain input {{ type filter hook input priority 0; {incoming} drop; }}
            chain output {{ type filter hook output priority 0; {outgoing} drop; }}
        }}"""
        self.run(f"nft -f - <<<'{rules}'" + (f" && sleep {seconds} && nft flush ruleset" if seconds else ""))

    def degrade(self, seconds: float) -> None:
        """Drop a tenth of the packets that arrive, and all beyond 60 a second."""
        rules = """table inet faults { chain input {
            type filter hook input priority 0
            iif net0 numgen random mod 10 == 0 drop
            iif net0 limit rate over 60/second drop
        }; }"""
        self.run(f"nft -f - <<<'{rules}' && sleep {seconds} && nft flush ruleset")

    def hang_filesystem(self, folder: str, seconds: float) -> None:
        """Cover the folder with a FUSE mount that nobody serves. Whatever has waited for it then fails."""
        options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
        unmount = """python3 -ISc 'import ctypes, sys; sys.exit(ctypes.CDLL(None).umount2(sys.argv[1].encode(), 2))'"""
        self.run(
            f"exec 3<>/dev/fuse && {_MOUNT} hung {folder} fuse 0 {options} && sleep {seconds} && {unmount} {folder}"
        )

    def restore(self) -> None:
        """Undo stop, cut_power and cut_off."""
        if self._shell:
            self.run("nft flush ruleset")
        else:
            self.start()


class Rack:
    """Racks that are up at the same time need different numbers, from 1 to MOST_RACKS."""

    def __init__(
        self,
        lab: Lab,
        number: int,
        size: int,
        disk_megabytes: int = 16,
        at_boot: Callable[[Blade], str] = lambda _blade: "",
    ) -> None:
        """Each blade runs the script that `at_boot` gives, as root, before its sshd."""
        self._lab, self._disk, self.at_boot, subnet = lab, disk_megabytes, at_boot, lab.subnet()
        nodes = lab.nodes()
        self.node = nodes[number % len(nodes)]
        self.blades = [
            Blade(self, f"blade{place}", ipaddress.IPv4Interface((subnet[256 * number + place], subnet.prefixlen)))
            for place in range(1, size + 1)
        ]

    def __enter__(self) -> Self:
        self._shell = _Shell(self.node, "unshare", "--mount", "bash")
        self.pid = int(self.run("echo $$"))
        self.run(f"{_MOUNT} rack /mnt tmpfs 0 '' && mkdir -m 1777 {COMMON}")
        for blade in self.blades:
            options = f"size={self._disk}m,mode=755,uid=$(id -u trainer)"
            self.run(f"mkdir {blade.home} && {_MOUNT} home {blade.home} tmpfs 0 {options}")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(Blade.start, self.blades))
        return self

    def __exit__(self, *_error: object) -> None:
        for blade in self.blades:
            blade.stop()
        self._shell.close()

    def run(self, script: str) -> str:
        """Run a shell script as root beside the blades, where no fault of theirs reaches."""
        return self._shell.run(script)

    def write(self, path: str, text: str) -> None:
        self.run(f"printf %s {shlex.quote(text)} >{path}.new && mv {path}.new {path}")

    def inventory(self, groups: Mapping[str, Sequence[Blade]]) -> str:
        options = f"-F '{self._lab.ssh_config}' -o HostKeyAlias={self.node.address}"
        children = {
            group: {"hosts": {blade.name: {"ansible_host": blade.address} for blade in blades}}
            for group, blades in groups.items()
        }
        return json.dumps({"all": {"vars": {"ansible_ssh_common_args": options}, "children": children}})
