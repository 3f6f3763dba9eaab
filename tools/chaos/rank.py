"""The job under test: ranks that add up a number over TCP five times a second, and raise when a peer goes.

Each keeps its own record in MUSTER_OUTPUT, and holds a lock on it for as long as it or its child exists.
"""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ.get("CHAOS_FOLDER") or os.environ["MUSTER_OUTPUT"])
RANK, WORLD = (
    int(os.environ.get(name) or os.environ[f"OMPI_COMM_WORLD_{other}"])
    for name, other in (("RANK", "RANK"), ("WORLD_SIZE", "SIZE"))
)
MASTER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]) + 1)  # torchrun has the port itself
GANG = "{MUSTER_ATTEMPT}-{MASTER_ADDR}-{MASTER_PORT}".format_map(os.environ)
STEP = 0.2


class Life:
    def __init__(self) -> None:
        name = f"{GANG}-{RANK}-{time.monotonic_ns()}"
        self._path = FOLDER / f"{name}.life"
        self.fd = os.open(FOLDER / name, os.O_WRONLY | os.O_CREAT, 0o644)
        fcntl.flock(self.fd, fcntl.LOCK_EX)
        self._facts: dict[str, Any] = {"gang": GANG, "attempt": int(os.environ["MUSTER_ATTEMPT"]), "rank": RANK}
        self.note(world=WORLD, host=socket.gethostname(), pid=os.getpid(), born=time.monotonic(), said=0)
        os.rename(FOLDER / name, self._path)
        self.note(met=sorted({path.name.rsplit("-", 2)[0] for path in FOLDER.glob("*.life") if is_held(path)}))

    def note(self, **facts: object) -> None:
        """One write within one page, so that a kill cannot leave half of it."""
        self._facts.update(facts)
        os.pwrite(self.fd, f"{json.dumps(self._facts):1023}\n".encode(), 0)

    def say(self) -> None:
        number = self._facts["said"] + 1
        os.write(1, f"{GANG} rank {RANK} step {number} {'.' * 400}\n".encode())
        self.note(said=number)


def is_held(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def connect() -> list[socket.socket]:
    if RANK == 0:
        with socket.create_server(MASTER) as server:
            return [server.accept()[0] for _peer in range(WORLD - 1)]
    while True:
        try:
            return [socket.create_connection(MASTER)]
        except ConnectionRefusedError:
            time.sleep(STEP)


def receive(peer: socket.socket) -> int:
    data = peer.recv(1)
    if not data:
        raise ConnectionResetError("a peer closed its connection")
    return data[0]


def all_reduce(peers: list[socket.socket], number: int) -> int:
    if RANK:
        peers[0].sendall(bytes([number]))
        return receive(peers[0])
    total = number + sum(map(receive, peers))
    for peer in peers:
        peer.sendall(bytes([total]))
    return total


def main() -> None:
    life = Life()
    # Like a data loader that has left its parent's session.
    subprocess.Popen(["sleep", "infinity"], pass_fds=[life.fd], start_new_session=True)
    if sys.argv[1] == "exit":
        signal.signal(signal.SIGTERM, lambda *_arguments: os._exit(0))
    elif sys.argv[1] == "ignore":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    peers, finish = connect(), FOLDER / f"{GANG}.finish"
    order = FOLDER / f"{GANG}-{RANK}.long"
    while not all_reduce(peers, finish.exists()):
        if order.exists():
            order.unlink()
            print("loss " * 60_000, flush=True)
        if order.with_name(f"{GANG}-{RANK}.ecc").exists():
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
        life.say()
        time.sleep(STEP)
    while finish.read_text() == str(RANK):  # as if it still wrote the last checkpoint
        life.say()
        time.sleep(STEP)
    life.note(finished=True)


if __name__ == "__main__":
    main()
