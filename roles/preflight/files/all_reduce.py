"""One node's part in preflight's all-reduce, run by the job's own Python.

torch is imported once. Each round's ranks are forks, so a round that hangs or crashes takes no later one with it.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from typing import IO, Any

import torch
import torch.distributed as dist

REPEATS = 7
MARK = "muster-rank "


def measure(schedule: dict[str, Any], seat: dict[str, Any], local_rank: int, seconds: float) -> float:
    """The median time of an all-reduce, each of whose sums has been checked."""
    rank, size, timeout = seat["first_rank"] + local_rank, seat["world_size"], timedelta(seconds=seconds)
    on_gpu = schedule["backend"] == "nccl"
    device = torch.device(f"cuda:{local_rank}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    store = dist.TCPStore(seat["address"], seat["port"], size, rank == 0, timeout)
    dist.init_process_group(schedule["backend"], store=store, rank=rank, world_size=size, timeout=timeout)
    data, token = torch.empty(schedule["megabytes"] << 18, device=device), torch.zeros(1, device=device)

    def meet() -> None:
        dist.all_reduce(token)
        token.item()

    times = []
    for repeat in range(1 + REPEATS):
        data.fill_(rank + repeat)
        meet()
        began = time.perf_counter()
        dist.all_reduce(data)
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
        if not bool((data == size * repeat + size * (size - 1) // 2).all()):
            raise ArithmeticError("the sum is wrong")
    meet()
    dist.destroy_process_group()
    return statistics.median(times[1:])


def start_rank(schedule: dict[str, Any], seat: dict[str, Any], local_rank: int, seconds: float, log: IO[bytes]) -> int:
    pid = os.fork()
    if pid:
        return pid
    for stream in (1, 2):
        os.dup2(log.fileno(), stream)
    # The default action ends a rank that hangs inside a library, where no Python handler would run.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        said = {"seconds": measure(schedule, seat, local_rank, seconds + 1)}
    except Exception as error:  # noqa: BLE001 - whatever it is, it is the finding
        said = {"error": " ".join(f"{type(error).__name__}: {error}".split())}
    os.write(1, f"\n{MARK}{json.dumps(said)}\n".encode())
    os._exit(0)


def outcome(pid: int, log: IO[bytes]) -> dict[str, Any]:
    status = os.waitpid(pid, 0)[1]
    log.seek(max(0, log.seek(0, os.SEEK_END) - (64 << 10)))
    _before, mark, text = log.read().decode(errors="replace").rpartition(MARK)
    if mark:
        return json.JSONDecoder().raw_decode(text)[0]
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
        return {"error": "timed out"}
    end = f"signal {os.WTERMSIG(status)}" if os.WIFSIGNALED(status) else f"exit code {os.WEXITSTATUS(status)}"
    return {"error": ": ".join([f"ended with {end}", *text.strip().splitlines()[-1:]])}


def take_part(schedule: dict[str, Any], seat: dict[str, Any], seconds: float) -> dict[str, Any]:
    with contextlib.ExitStack() as held:
        logs = [held.enter_context(tempfile.TemporaryFile()) for _rank in range(schedule["procs"])]
        pids = [start_rank(schedule, seat, local_rank, seconds, log) for local_rank, log in enumerate(logs)]
        outcomes = [outcome(pid, logs[local_rank]) for local_rank, pid in enumerate(pids)]
    errors = [(each["error"], local_rank) for local_rank, each in enumerate(outcomes) if "error" in each]
    if not errors:
        return {"seconds": max(each["seconds"] for each in outcomes)}
    error, local_rank = min(errors, key=lambda item: item[0] == "timed out")
    return {"error": f"local rank {local_rank}: {error}" if len(outcomes) > 1 else error}


def main() -> None:
    schedule, began = json.loads(sys.argv[1]), time.monotonic()
    for seat in schedule["seats"]:
        # Deadlines count from the start, so a node that waited in vain for one partner is still in time for the next.
        left = began + (seat["round"] + 1) * schedule["round_seconds"] - time.monotonic()
        result = {"round": seat["round"], **take_part(schedule, seat, max(left, 1))}
        print(f"\nmuster-result {json.dumps(result)}", flush=True)


if __name__ == "__main__":
    main()
