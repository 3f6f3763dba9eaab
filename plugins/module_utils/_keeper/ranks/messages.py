"""The words in which CUDA, NCCL, libfabric, torch and JAX report a fault. Pure.

Libraries wrap each other's messages, as in `RuntimeError: [Rank 3] watchdog failed: CUDA error: ...`. So a pattern must
match from the start of a clause, and a sentence that only mentions a fault does not count.

NCCL's `Last error` is its last warning, however old and harmless. So the table has only warnings that end a job.
"""

from __future__ import annotations

import re
from typing import Sequence

from ..._job.reasons import COLLECTIVE_TIMEOUT, ENVIRONMENT, EXCEPTION, GPU_LOST, MISSING_PACKAGE, PEER
from .tracebacks import FAILED_PYTHON

_CLAUSE = r"""(?:^|(?<=[:.\]] )|(?<= \()|(?<= [-|] )|(?<=NCCL WARN )|(?<=\(['"])|(?<=[=:,] ['"]))"""
_KERNEL = (
    r"(?:(?:CUDA|HIP) error: |cuda runtime error \(\d+\) (?:: )?|CUDA error (?:at )?\(?\S+:\d+\)?:? '?"
    r"|Triton Error \[(?:CUDA|HIP)\]: )"
)
"""A call of the program's own, through torch, an extension or Triton. NCCL's calls fail for other reasons."""
_CUDA = (
    rf"(?:{_KERNEL}|(?i:CUDA (?:driver |runtime )?(?:error|warning|failure))(?: [^:']{{1,40}})?(?:: | ')"
    r"|(?:CUDA_ERROR_|cudaError)\w+: )"
)
_FIRST_CALL = r"Unexpected error from cudaGetDeviceCount.*Error \d+: "
_CUDA_CALL = r"(?:\w*(?i:cuda)|cu[A-Z]).{0,200}?(?:[:,] |['(])"
"""Extensions word a failed call as they like, but they quote the runtime's text."""
_ANY_CUDA = rf"(?:{_CUDA}|{_FIRST_CALL}|{_CUDA_CALL})"
_NVML = r"nvml\w+\([^)]*\) failed: "
_ERRNO = r"(?:^.*(?:error|failed with|due to) )?"
_ERRNOS_OF_A_PROGRAM = "(?:7|8|9|12|18|22|25|26|27|29|36|38|39|40|95|98)"
"""Such as EINVAL, ENOMEM and ENOTEMPTY. ENOENT, EACCES and their like have classes of their own."""
_IB = r"NET/IB[\w/]* ?: ?"
_NCCL_CONNECT = r"(?:\w+ ?: [Cc]onnect to \S+ (?:failed ?:|returned)|\w+PollConnect.* failed with error) "
_STORE = r"(?:(?<=DistNetworkError: )|(?<=DistStoreError: ))"
_TRANSPORT = rf"(?:{_STORE}|^(?i:.*(?:gloo|nccl|c10d|TCPStore)))"
_NCCL_RESULT = r"NCCL (?:error|failure|Error \d+)\b[^(]*?"

# The first that matches counts.
_MESSAGES = (
    (
        GPU_LOST,
        rf"(?:{_NVML})?GPU is lost(?:$|\)|\.)",
        r"Unable to determine the device handle for (?:GPU|gpu)",
        r"NVRM: Xid .*GPU has fallen off the bus",
    ),
    ("gpu_ecc", rf"{_ANY_CUDA}uncorrectable ECC error", r"CUDA_ERROR_ECC_UNCORRECTABLE|cudaErrorECCUncorrectable"),
    (
        "gpu_nvlink",
        rf"{_ANY_CUDA}uncorrectable NVLink error",
        r"P2P is disabled between NVLINK connected GPUs.*hardware issue",
    ),
    (
        "fabric_manager",
        rf"{_ANY_CUDA}(?:system not yet initialized|GPU fabric is not ready)",
        r"Failed to bind NVLink SHARP \(NVLS\) Multicast memory(?!.*out of memory)",
        r"\S*nvls\.cc:\d+ .*Cuda failure (?:\d+ )?'(?:invalid argument|the operation cannot be performed)",
        r"MNNVL \(cliqueSize \d+\) is available but not (?:working|supported)",
    ),
    (
        "gpu_driver",
        (
            rf"{_ANY_CUDA}(?:system has unsupported display driver|forward compatibility was attempted"
            r"|CUDA driver version is insufficient|API call is not supported in the installed CUDA driver"
            r"|device doesn't have valid Grid license|MPS (?:client failed to connect|server is not ready))"
        ),
        rf"{_FIRST_CALL}(?:invalid device ordinal|unknown error|OS call failed|named symbol not found|operation not)",
        r"CUDA (?:unknown error - this may be due to|driver initialization failed)",
        r"The NVIDIA driver on your system is too old|Found no NVIDIA driver|NVIDIA-SMI has failed because",
        (
            rf"(?:{_NVML}|Failed to initialize NVML: |[\w.]*NVMLError\w*: )"
            r"(?:Driver|RM has detected|Unknown Error|GPU requires|GPU access blocked)"
        ),
        r"lib(?:cuda|nvidia-ml)\.so\.1: cannot open shared object file|Failed to open libnvidia-ml",
    ),
    (
        MISSING_PACKAGE,
        r"(?<=ModuleNotFoundError: )|\S*python[\d.]*: No module named ",
        r"(?<=ImportError: )\S+: cannot open shared object file",
    ),
    ("gpu_busy", rf"{_ANY_CUDA}(?:CUDA-capable device\(s\) is/are|all CUDA-capable devices are) busy or unavailable"),
    (
        "gpu_choice",
        rf"{_ANY_CUDA}invalid device ordinal",
        r"Duplicate GPU detected|Multiple Ranks are using the same GPU",
    ),
    (
        ENVIRONMENT,
        (
            rf"{_ANY_CUDA}(?:no kernel image is available|invalid device function|device kernel image is invalid"
            r"|the provided PTX was compiled with an unsupported toolchain|a PTX JIT compilation failed"
            r"|PTX JIT compiler library not found)"
        ),
        rf"{_ANY_CUDA}CUDA driver is a stub library|Mismatched NCCL version detected",
        r"(?<=ImportError: )\S+: (?:undefined symbol|version `\S+' not found)",
    ),
    ("device_assert", rf"{_ANY_CUDA}device-side assert triggered", r"block: \[[\d,]+\], thread: \[[\d,]+\] Assertion "),
    (
        "illegal_access",
        (
            rf"{_ANY_CUDA}(?:an illegal (?:memory access|instruction) was encountered|misaligned address"
            r"|operation not supported on global/shared address space)"
        ),
        r"Memory access fault by GPU node",
    ),
    (
        "cuda_oom",
        r"(?<=OutOfMemoryError: )|(?:CUDA|HIP) out of memory|.*CUDA out of memory\. Tried to allocate",
        rf"{_CUDA}(?:out of memory|CUBLAS_STATUS_ALLOC_FAILED)|cuDNN error: CUDNN_STATUS_\w*ALLOC",
        r"Failed to CUDA [cm]alloc|RESOURCE_EXHAUSTED: (?:Out of memory|Failed to allocate)",
    ),
    (
        "shm_full",
        r"DataLoader worker \(pid \d+\) is killed by signal: Bus error|Unexpected bus error encountered in worker",
        r"unable to (?:write to|allocate shared memory\(shm\) for) file </torch_",
        r"Error while creating shared memory segment(?!.*Too many open)|failed to extend /dev/shm",
        r"Call to posix_fallocate failed",
    ),
    ("oom_killer", r"DataLoader worker \(pid \d+\) is killed by signal: Killed"),
    ("open_files", rf"{_ERRNO}Too many open files|received 0 items of ancdata"),
    (
        "locked_memory",
        r"(?:Call to )?ibv_(?:reg_\w*mr\w*|create_[cq][qp])\b.* failed(?: with error|:) Cannot allocate memory",
        r"NET/OFI .*regist.*Cannot allocate memory",
    ),
    ("stale_file_handle", rf"{_ERRNO}Stale (?:NFS )?file handle"),
    (
        "disk_full",
        rf"{_ERRNO}(?:No space left on device|Disk quota exceeded)",
        r"PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+",
    ),
    (
        "io_error",
        rf"{_ERRNO}(?:Input/output error|Remote I/O error|Cannot send after transport endpoint shutdown)",
        r"Transport endpoint is not connected: '",
    ),
    (
        "collective_mismatch",
        r"Detected mismatch between collectives on ranks|op\.(?:preamble\.length|nread) [<=]= op\.",
        r"NET/(?:Socket|IB) : .*(?:message truncated : receiving|collective mismatch error)",
    ),
    (
        "infiniband",
        rf"{_IB}(?:Got (?:completion|CQE)|\S+ async fatal event|The error is fatal|Fatal error|mlx5dv_create_qp)",
        r"Call to ibv_(?:modify_qp|reg_\w*mr\w*|create_(?:qp|cq|ah)|alloc_pd|post_\w+|poll_cq)(?:\(\))? failed",
        r"communicator encountered a fatal error \(detected in|.*Transport retry count exceeded on \S+/(?:IB|RoCE)",
    ),
    (
        "efa",
        r"NET/OFI .*(?:completed? with error|Unable to (?:register memory|retrieve completion|read from fi_cq))",
        r"NET/OFI (?:Could(?: not|n't) register memory|Failed to process CQ|fi_(?:read|write|send)\w* .*failed)",
        r"libfabric:\S+:efa:.*<warn> err: ",
    ),
    (
        "network_setup",
        r"(?:Bootstrap|NET/Socket) : (?:no (?:socket )?interface found|No usable listening interface)",
        rf"{_IB}(?:Attempted to connect incompatible devices|Remote \S+ device is incompatible)",
        r"Failed to initialize any NET plugin|network [\w ]+ not found|Detected mixed local Net device counts",
        r"no device found (?:matching|after excluding) ",
        rf"{_NCCL_CONNECT}(?:Connection timed out|Software caused connection abort)",
        rf"(?:{_NCCL_CONNECT}|connect \S+: )?(?:No route to host|Network is unreachable)",
        r"Unable to find (?:address|interface) for: |(?=.*gloo).*\[127\.0\.1\.1\].*Connection refused",
        r"Temporary failure in name resolution|Name or service not known|socket\.gaierror: ",
    ),
    (
        COLLECTIVE_TIMEOUT,
        r"Watchdog caught collective operation timeout|Work WorkNCCL\(.* timed out in blocking wait",
        r"Caught collective operation timeout|Received a (?:dump signal|global (?:dump signal|timeout))",
        r"ProcessGroupNCCL's watchdog got stuck|Heartbeat monitor timed out|.*due to ProcessGroupNCCL watchdog hang",
        r"Observed flight recorder dump signal|.*Terminating the process .*due to collective timeout",
        r"Aborting process (?:on rank \d+ )?due to timeout|(?<=\] )Operation timed out after \d+ ms",
        r"NCCL (?:operation timed out|timeout)|Work timed out during finalize|(?=.*NCCL)[\w ]+ timed out after \d+ ms",
        r"(?:Rank \d+ timed out in|Ranks? [\d, ]+ failed to pass) monitoredBarrier",
        r"Timed out (?:waiting \d+ms for|after \d+ seconds waiting for clients|initializing process group)",
        r"Application timeout caused pair closure|(?:Read|Write|Connect) timeout \[|Operation timed out!",
        r"(?:wait|barrier) timeout after \d+ms|Socket Timeout|Timeout waiting for key: |Wait timeout$",
        r"The client socket has timed out|[\w.]*RendezvousTimeoutError|DEADLINE_EXCEEDED: ",
    ),
    (
        PEER,
        (
            rf"{_TRANSPORT}.*(?i:closed by (?:remote )?peer|reset by peer|broken pipe|connection refused|failed to recv"
            r"|socket (?:unexpectedly )?closed)"
        ),
        r"(?:^|(?<=RuntimeError: ))(?:Connection reset by peer|Broken pipe|Transport endpoint is not connected)",
        r"Connection closed by remote peer|Call to (?:recv|send) .*failed : (?:Connection reset|Broken pipe)",
        rf"{_NCCL_CONNECT}Connection refused|(?:{_NCCL_RESULT})?remote process exited|ncclRemoteError",
        r"NCCL communicator was aborted|.*remote error detected from rank|Gloo connectFullMesh failed",
        r"[\w.]*Rendezvous(?:Connection|Closed)Error|Terminating process because the JAX distributed service",
    ),
    (
        EXCEPTION,
        (
            rf"{_KERNEL}(?:invalid (?:configuration )?argument|too many (?:resources requested|blocks)"
            r"|operation (?:not permitted when stream is capturing|failed due to a previous error during capture)"
            r"|operation would (?:make the legacy stream|result in a merge)|captur(?:e was not ended|ing stream has)"
            r"|dependency created on uncaptured|invalid resource handle|peer mapping resources exhausted"
            r"|CUBLAS_STATUS_(?:INVALID_VALUE|NOT_SUPPORTED))"
        ),
        r"cuDNN error: CUDNN_STATUS_(?:BAD_PARAM|NOT_SUPPORTED)|The server socket has failed to (?:listen|bind)",
        r"DataLoader worker \(pid \d+\) is killed by signal: (?:Segmentation fault|Floating)",
    ),
    ("nccl_usage", rf"{_NCCL_RESULT}invalid (?:usage|argument)", r"invalid \w+ \(run with NCCL|ncclInvalid\w+: "),
    (
        "nccl_error",
        r"NCCL (?:[Ee]rror|communicator|Async Error)|nccl(?:System|Internal|UnhandledCuda)Error",
        r"(?<=DistBackendError: )",
        r"unhandled (?:cuda|system) error|internal error - please report this issue to the NCCL",
    ),
    # The rest say only what has failed. Without them, the error would count as the program's.
    (
        "no_gpu",
        rf"{_ANY_CUDA}no CUDA-capable device|No (?:CUDA|HIP) GPUs are available",
        r"ProcessGroupNCCL is only supported with GPUs, no GPUs found",
    ),
    (
        "cuda_error",
        rf"{_CUDA}|{_FIRST_CALL}|NVML_SUCCESS == |HW Exception by GPU",
        r"(?i:cu(?:da|dnn|blas|solver|fft|sparse|rand)(?: runtime| driver| kernel)? (?:error|failure|failed))\b",
        r"(?<=AcceleratorError: )|CUDA_ERROR_[A-Z]|cudaError[A-Z]|CU(?:BLAS|DNN)_STATUS_|[\w.]*NVMLError",
    ),
    ("nccl_error", r"\[[EF][\d :.]+ \S*NCCL\S*:\d+\] |Aborting process (?:on rank \d+ )?due to error"),
    (
        "connection",
        rf"{_STORE}|\[[^\]]*gloo/transport/|[\w.]*RendezvousStateError: ",
        r"(?:[\w.]+\.)?(?:\w*Connection\w*Error|BrokenPipeError|(?:Read|Connect)Timeout\w*|SSL\w*Error): ",
        r"(?:[\w.]+\.)?(?:IncompleteRead|ChunkedEncodingError|RemoteDisconnected|ServerDisconnectedError): ",
        r"(?<=\] )Connection timed out|(?:TimeoutError|socket\.timeout): (?:The read operation )?timed out",
        r"(?:HTTP Error )?(?:5\d\d|429)(?: Server Error| Client Error|: [A-Z])|We couldn't connect to ",
    ),
    (
        "child_process",
        r"DataLoader (?:worker \(pid.*(?:exited unexpectedly|is killed by signal)|timed out)|Pin memory thread exited",
        r"[\w.]*(?:ChildFailedError|ProcessExitedException|BrokenProcessPool): ",
        rf"{FAILED_PYTHON}|[\w.]*CalledProcessError: .* died with <Signals",
    ),
    ("system_error", rf"OSError: \[Errno (?!{_ERRNOS_OF_A_PROGRAM}\])\d+\]|basic_ios::clear: iostream error"),
    ("timeout", r"[\w.]*Timeout(?:Error|Expired)\b|(?<=RuntimeError: ).*\b[Tt]imed out\b"),
)
# Some errors only sum up. For each, the lines around it that may say more.
_TELLING = {
    r"(?i:nccl)|\[TC\]": r" NCCL WARN ",
    r"(?i:cuda|cudnn|nccl|gpu)|\[TC\]": r"Warning: CUDA (?:initialization|warning): |, thread: \[[\d,]+\] Assertion ",
    r"DataLoader worker": r"DataLoader worker|Unexpected bus error",
    r"failed in the TorchScript interpreter": r"^[\w.]*Error: ",
}


def recognise(lines: Sequence[str]) -> tuple[str | None, str]:
    """The reason, and the line that gives it."""
    for reason, *patterns in _MESSAGES:
        message = re.compile(f"{_CLAUSE}(?:{'|'.join(patterns)})")
        for line in lines:
            if message.search(line):
                return reason, line
    return None, ""


def with_telling(error: str, lines: Sequence[str]) -> list[str]:
    """The error, and those of the lines that say more about it."""
    wanted = [telling for summary, telling in _TELLING.items() if re.search(summary, error)]
    return [error, *(line for line in lines if any(re.search(pattern, line) for pattern in wanted))]
