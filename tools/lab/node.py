"""One node, as seen from outside: through the engine, so also while its network is cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from tools.lab import shells
from tools.lab.engine import LabError, docker
from tools.lab.waiting import until

_FAULTS = "inet lab_faults"


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: str


@dataclass(frozen=True)
class Node:
    name: str
    container: str
    address: str
    interface: str
    user: str = "trainer"

    def run(self, script: str, *args: str, user: str | None = None, stdin: str = "") -> str:
        """Run a shell script in the user's home and return its output. One that fails raises LabError."""
        return shells.run(self.container, ["bash", "-c", f"cd; {script}", "bash", *args], user or self.user, stdin)

    def read(self, path: str) -> str:
        """A file's text, or nothing while there is no such file."""
        return self.run('[ ! -e "$1" ] || cat "$1"', path)

    def write(self, path: str, text: str, mode: str = "644") -> None:
        self.run(
            'mkdir -p "$1" && cat >"$2" && chmod "$3" "$2"', str(PurePosixPath(path).parent), path, mode, stdin=text
        )

    def exists(self, path: str) -> bool:
        return bool(self.run('[ ! -e "$1" ] || echo yes', path))

    def processes(self) -> list[Process]:
        """The user's live processes, less sshd's own."""
        table = self.run("ps -eww -o user:32=,stat=,pid=,ppid=,args=", user="root")
        return [
            Process(int(pid), int(parent), command)
            for user, state, pid, parent, command in (line.split(None, 4) for line in table.splitlines())
            if user == self.user and not state.startswith("Z") and not command.startswith("sshd")
        ]

    def signal(self, name: str, *pids: int) -> None:
        self.run('kill -s "$@"', name, *map(str, pids))

    def kill(self, processes: list[Process]) -> None:
        """Kill those of the processes that are still there."""
        if processes:
            self.run('kill -s KILL "$@" || true', *(str(process.pid) for process in processes), user="root")

    def is_running(self) -> bool:
        if shells.is_open(self.container):
            return True
        return docker("inspect", "--format={{.State.Running}}", self.container).strip() == "true"

    def stop(self) -> None:
        """End the node at once. Its connections are closed, and its disk is kept."""
        # Docker unplugs the interface by the name that it gave. If it finds none, a connection that is still closing
        # keeps the old network stack alive, which then refuses connections at the node's address, also after a start.
        self.run('ip link property add dev "$1" altname eth0', self.interface, user="root")
        docker("kill", self.container)
        docker("wait", self.container)

    def start(self) -> None:
        docker("start", self.container)
        try:
            until(lambda: self.run("ss -Hltn 'sport = :22'", user="root"), 60)
        except (TimeoutError, LabError):
            raise LabError(f"{self.name}: sshd did not start. See `docker logs {self.container}`.") from None
        self.run("chmod 1777 /small", user="root")  # A tmpfs is given its mode at the container's first start alone.

    def cut_power(self) -> None:
        """Lose the user's processes and answer no packet, without closing any connection."""
        self._drop(f'iifname "{self.interface}"', f'oifname "{self.interface}"')
        self.kill(self.processes())

    def cut_off(self, *peers: "Node", but_for_ports: Sequence[int] = ()) -> None:
        """Drop all traffic with these nodes. The controller still reaches both sides."""
        addresses = "{ " + ", ".join(peer.address for peer in peers) + " }"
        spared = "".join(f"tcp {end} {port} accept; " for port in but_for_ports for end in ("sport", "dport"))
        self._drop(f"{spared}ip saddr {addresses}", f"{spared}ip daddr {addresses}")

    def restore(self) -> None:
        """Undo stop, cut_power and cut_off."""
        if self.is_running():
            self.run("nft -f -", user="root", stdin=f"add table {_FAULTS}\ndelete table {_FAULTS}\n")
        else:
            self.start()

    def _drop(self, incoming: str, outgoing: str) -> None:
        rules = f"""table {_FAULTS} {{
            chain input {{ type filter hook input priority 0; {incoming} drop; }}
            chain output {{ type filter hook output priority 0; {outgoing} drop; }}
        }}
        """
        self.run("nft -f -", user="root", stdin=rules)
