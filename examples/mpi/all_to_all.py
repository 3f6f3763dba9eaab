"""Every rank sends every other a block that only those two could have made, and checks what it gets."""

import argparse
import hashlib
import sys

from mpi4py import MPI


def block(sender: int, receiver: int, size: int) -> bytes:
    return hashlib.shake_128(f"{sender} to {receiver}".encode()).digest(size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=1 << 18, help="from each rank to each")
    size = parser.parse_args().bytes
    world = MPI.COMM_WORLD
    rank, ranks = world.rank, range(world.size)

    sent = b"".join(block(rank, peer, size) for peer in ranks)
    received = bytearray(len(sent))
    world.Alltoall([sent, MPI.BYTE], [received, MPI.BYTE])
    wrong = [peer for peer in ranks if received[peer * size : (peer + 1) * size] != block(peer, rank, size)]
    if wrong:
        sys.exit(f"rank {rank} got wrong data from ranks {wrong}")
    version = ".".join(map(str, MPI.get_vendor()[1]))
    print(f"rank {rank} of {world.size} on {MPI.Get_processor_name()}: all blocks are right (Open MPI {version})")


if __name__ == "__main__":
    main()
