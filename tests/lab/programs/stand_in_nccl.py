"""Collectives that are waited for as NCCL's are, with gloo to carry the data.

A call only puts its collective on a stream. The rank runs ahead, and later spins in native code until the stream is
empty. Where torch allows it, they are a backend with a flight recorder of its own, as torch's new NCCL backend is.
"""

import ctypes
import queue
import threading
import time

import torch
import torch.distributed as dist

HAS_BACKEND = hasattr(torch._C._distributed_c10d, "FlightRecorderHook")
LIBC, stream = ctypes.CDLL(None), queue.SimpleQueue()
GpuBackend = torch._C._distributed_c10d.Backend


class Work(dist.Work):
    def __init__(self):
        super().__init__()
        self.outcome = torch.futures.Future()

    def get_future_result(self):
        return self.outcome

    def wait(self, _timeout=None):
        return True


def start(has_stalled):
    class Backend(GpuBackend):
        def __init__(self, store, rank, size, timeout):
            super().__init__(rank, size)
            self.wire, self.begun = dist.ProcessGroupGloo(store, rank, size, timeout), 0

        def getBackendName(self):  # noqa: N802 - torch calls it so
            return "lab"

        def _get_sequence_number_for_group(self):
            return self.begun

        def allreduce(self, *arguments):
            return self.begin(self.wire.allreduce, arguments)

        def broadcast(self, *arguments):
            return self.begin(self.wire.broadcast, arguments)

        def begin(self, collective, arguments):
            def kernel():
                collective(*arguments).wait()
                while has_stalled():
                    time.sleep(0.5)
                work.outcome.set_result(0)

            work, self.begun = Work(), self.begun + 1
            stream.put(kernel)
            return work

    def run():
        for kernel in iter(stream.get, None):
            kernel()

    threading.Thread(target=run, daemon=True).start()
    if HAS_BACKEND:
        dist.Backend.register_backend("lab", Backend, devices=["cpu"])
    dist.init_process_group("lab" if HAS_BACKEND else "gloo")


def enqueue(collective, *arguments):
    stream.put(collective(*arguments, async_op=True).wait)


def item():
    lock = ctypes.byref(ctypes.c_int())
    LIBC.pthread_spin_init(lock, 0)
    LIBC.pthread_spin_lock(lock)
    stream.put(lambda: LIBC.pthread_spin_unlock(lock))
    LIBC.pthread_spin_lock(lock)
