"""A hash shuffle in host memory, for comparing transports where there is no GPU or no cuDF.

Each rank partitions random rows by their keys, and all exchange the partitions. Only the exchange is timed. After each
one, every row must be on the rank that owns its key, and none may be lost or altered. The last line has the form of
libcudf_streaming_bench_shuffle's, but the figures of the two are not comparable.
"""

import argparse
import os
import statistics
import sys
import zlib
from itertools import accumulate

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
ROW_BYTES, KEY_BYTES = 1024, 8


def rows_of(data: bytes | bytearray) -> list[memoryview]:
    view = memoryview(data)
    return [view[start : start + ROW_BYTES] for start in range(0, len(view), ROW_BYTES)]


def owner(row: memoryview) -> int:
    ranks: int = WORLD.size
    return zlib.crc32(row[:KEY_BYTES]) % ranks


def fingerprint(rows: list[memoryview]) -> tuple[int, int]:
    """Of all ranks' rows, wherever they are and in whatever order."""
    return WORLD.allreduce(len(rows)), WORLD.allreduce(sum(map(zlib.crc32, rows)))


def exchange(sent: bytes, counts: list[int]) -> tuple[bytearray, float]:
    row = MPI.BYTE.Create_contiguous(ROW_BYTES).Commit()
    arriving = WORLD.alltoall(counts)
    received = bytearray(b"\xff") * (sum(arriving) * ROW_BYTES)  # written once, so that no page fault is timed
    WORLD.Barrier()
    start = MPI.Wtime()
    WORLD.Alltoallv([sent, layout(counts), row], [received, layout(arriving), row])
    seconds = MPI.Wtime() - start
    row.Free()
    return received, seconds


def layout(counts: list[int]) -> tuple[list[int], list[int]]:
    return counts, list(accumulate(counts[:-1], initial=0))


def figures(seconds: float, size: int) -> str:
    local = size / seconds / (1 << 20)
    return (
        f"{seconds * 1000:.3f} ms | local throughput: {local:.2f} MiB/s"
        f" | global throughput: {local * WORLD.size:.2f} MiB/s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", dest="rows", type=int, default=1 << 16, help=f"rows of {ROW_BYTES} bytes for each rank")
    parser.add_argument("-w", dest="warm_ups", type=int, default=3, help="runs that do not count")
    parser.add_argument("-r", dest="runs", type=int, default=10)
    options = parser.parse_args()
    if min(options.rows, options.runs) < 1 or options.warm_ups < 0:
        parser.error("-n and -r must be 1 or more, and -w 0 or more")
    ucx = " ".join(f"{name}={value}" for name, value in sorted(os.environ.items()) if name.startswith("UCX_"))
    print(f"bundled mpi4py shuffle, rank {WORLD.rank} of {WORLD.size}, with {ucx or 'no UCX_ variable'}")

    rows = rows_of(os.urandom(options.rows * ROW_BYTES))
    expected = fingerprint(rows)
    partitions: list[list[memoryview]] = [[] for _rank in range(WORLD.size)]
    for row in rows:
        partitions[owner(row)].append(row)
    sent = b"".join(row for partition in partitions for row in partition)

    times = []
    for run in range(-options.warm_ups, options.runs):
        received, seconds = exchange(sent, list(map(len, partitions)))
        rows = rows_of(received)
        if fingerprint(rows) != expected or any(owner(row) != WORLD.rank for row in rows):
            sys.exit("the shuffle lost, altered or misplaced rows")
        print(f"elapsed: {figures(seconds, len(sent))}{' (warmup run)' if run < 0 else ''}")
        times += [seconds] if run >= 0 else []
    print(f"means: {figures(statistics.harmonic_mean(times), len(sent))} | nranks: {WORLD.size}")


if __name__ == "__main__":
    main()
