"""The words in which CUDA, NCCL, libfabric, torch and JAX report a fault. Pure.

A pattern matches from the start of the library's own message, so a line that only mentions a fault does not count.
"""

from __future__ import annotations

import re
from typing import Sequence

from ..._job.reasons import COLLECTIVE_TIMEOUT, GPU_LOST, MISSING_PACKAGE

_BEFORE_THE_MESSAGE = r"(?:[\w.]*(?:Error|Exception|ERROR)\w*: |.*watchdog thread terminated with exception: )*"
_NCCL = r"(?:NCCL (?:error|communicator).*?|.* NCCL WARN )"
_XLA = r"[A-Z_]{5,}: .*?"
_CUDA = (
    r"(?:CUDA (?:driver )?error: |cuda runtime error \(\d+\) : |Triton Error \[CUDA\]: "
    rf"|Unexpected error from cudaGetDeviceCount.*Error \d+: |{_NCCL}Cuda failure (?:\d+ )?'|{_XLA}CUDA_ERROR_\w+: )"
)
_ERRNO = r".*(?:: |\] |: error )"

# The first that matches counts.
_MESSAGES = (
    (MISSING_PACKAGE, r"(?:(?<=ModuleNotFoundError: )|\S*python[\d.]*: No module named )"),
    (
        GPU_LOST,
        (
            rf"{_NCCL}nvml\w+\(.*\) failed: GPU is lost|GPU is lost$|Unable to determine the device handle for GPU"
            r"|.*NVRM: Xid .*GPU has fallen off the bus"
        ),
    ),
    ("gpu_ecc", rf"{_CUDA}uncorrectable ECC error"),
    ("gpu_nvlink", rf"{_CUDA}(?:uncorrectable NVLink error|Invalid access of peer GPU memory over nvlink)"),
    ("fabric_manager", rf"{_CUDA}system not yet initialized"),
    (
        "gpu_driver",
        (
            rf"{_CUDA}(?:system has unsupported display driver|forward compatibility was attempted"
            r"|CUDA driver version is insufficient|no CUDA-capable device)|The NVIDIA driver on your system is too old"
            rf"|Found no NVIDIA driver|No CUDA GPUs are available|{_NCCL}nvml\w+\(.*\) failed"
        ),
    ),
    ("gpu_busy", rf"{_CUDA}(?:CUDA-capable device\(s\) is/are|all CUDA-capable devices are) busy or unavailable"),
    (
        "cuda_oom",
        (
            rf"(?<=OutOfMemoryError: )|CUDA out of memory|.*CUDA out of memory\. Tried to allocate"
            rf"|{_CUDA}(?:out of memory|CUBLAS_STATUS_ALLOC_FAILED)|{_NCCL}Failed to CUDA [cm]alloc"
            r"|RESOURCE_EXHAUSTED: (?:Out of memory|Failed to allocate)"
        ),
    ),
    ("device_assert", rf"{_CUDA}device-side assert triggered"),
    ("illegal_access", rf"{_CUDA}(?:an illegal (?:memory access|instruction) was encountered|misaligned address)"),
    (
        "shm_full",
        (
            r"DataLoader worker \(pid \d+\) is killed by signal: Bus error|Unexpected bus error encountered in worker"
            r"|unable to (?:write to|allocate shared memory\(shm\) for) file </torch_"
            rf"|{_NCCL}(?:Error while creating shared memory segment|failed to extend /dev/shm)"
        ),
    ),
    ("oom_killer", r"DataLoader worker \(pid \d+\) is killed by signal: Killed"),
    ("open_files", rf"(?:{_ERRNO})?Too many open files|received 0 items of ancdata"),
    ("stale_file_handle", rf"{_ERRNO}Stale (?:NFS )?file handle"),
    (
        "disk_full",
        rf"(?:{_ERRNO})?(?:No space left on device|Disk quota exceeded)|.*PytorchStreamWriter failed writing",
    ),
    ("infiniband", rf"{_NCCL}(?:NET/IB ?: Got (?:completion|CQE)|Call to ibv_\w+ failed)"),
    (
        "efa",
        rf"{_NCCL}NET/OFI .*(?:completed with error|Unable to|Couldn't|[Ff]ailed)|libfabric:\S+:efa:.*<warn> err: ",
    ),
    (
        COLLECTIVE_TIMEOUT,
        (
            r"(?:.*\] )?(?:Watchdog caught collective operation timeout|Timed out waiting \d+ms for"
            r"|wait timeout after \d+ms"
            r"|Timed out after \d+ seconds waiting for clients|The client socket has timed out)"
        ),
    ),
    (
        "peer",
        (
            r"(?i:(?:.*(?:gloo|nccl|c10d|TCPStore)|(?<=DistNetworkError: )|(?<=DistStoreError: )).*"
            r"(?:closed by (?:remote )?peer|reset by peer|broken pipe|connection refused|failed to recv|socket closed"
            r"|remote process exited))|(?<=RendezvousConnectionError: )|.*ncclRemoteError"
        ),
    ),
    ("cuda_error", _CUDA),
    ("nccl_error", r"NCCL (?:error|communicator)"),
)
# These errors only sum up, and the lines before them may say more.
_EARLIER = {
    r"NCCL (error|communicator)": r" NCCL WARN ",
    r"DataLoader worker": r"DataLoader worker|Unexpected bus error",
}


def recognise(lines: Sequence[str]) -> tuple[str | None, str]:
    """The reason, and the line that gives it."""
    for reason, pattern in _MESSAGES:
        for line in lines:
            if re.match(f"{_BEFORE_THE_MESSAGE}(?:{pattern})", line):
                return reason, line
    return None, ""


def with_earlier(error: str, lines: Sequence[str]) -> list[str]:
    """The error, and those of the lines that say more about it."""
    wanted = [earlier for summary, earlier in _EARLIER.items() if re.search(summary, error)]
    return [error, *(line for line in lines if any(re.search(pattern, line) for pattern in wanted))]
