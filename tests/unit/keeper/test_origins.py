"""Whose fault a failure is, from output in the forms that torch's two NCCL backends give it."""

import subprocess
import sys
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Weight
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.diagnosis import diagnose, diagnose_halted

REMOTE = "remote process exited or there was a network error"
SYSTEM = "unhandled system error (run with NCCL_DEBUG=INFO for details)"
CUDA = "unhandled cuda error (run with NCCL_DEBUG=INFO for details)"
USAGE = "invalid usage (run with NCCL_DEBUG=WARN for details)"
TIMEOUT = "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7) ran for 600001 milliseconds"
ECC = "CUDA error: uncorrectable ECC error encountered"
NO_MULTICAST = "n1:7:8 [0] transport/nvls.cc:9 NCCL WARN Cuda failure 1 'invalid argument'\n"
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"


def raised(error, frame="<module>"):
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in {frame}\n    step()\n{error}\n'


def logged(text, level="E"):
    return f"[rank3]:[{level}1231 20:00:00.123456789 ProcessGroupNCCL.cpp:77] {text}\n"


def new_backend(text):
    return logged(f"[TC][rank=3][name=0] {text}")


def warned(text):
    return f"\n[2026-12-31 20:00:00] n1:7:8 [0] net.cc:9 (run) NCCL WARN {text}\n" + "n1:7:8 [0] NCCL INFO -> 2\n" * 99


def uncaught(error):
    wrapped = f"[PG ID 0 PG GUID 0(default_pg) Rank 3] Process group watchdog thread terminated with exception: {error}"
    return f"terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  {wrapped}\n"


def forms(result, warning):
    """Each way in which a result of NCCL and its warning end a rank."""
    old = f"NCCL error in: NCCLUtils.cpp:77, {result}, NCCL version 2.27.5\nncclError: A call has failed."
    new = f"NCCL AllReduce failed: {result} \nNCCL Last Error: {warning}"
    yield 1, raised(f"torch.distributed.DistBackendError: {old}\nLast error:\n{warning}")
    yield 1, warned(warning) + raised(f"torch.distributed.DistBackendError: {old}\nLast error:\n")
    yield 1, raised(f"RuntimeError: NCCL error: {result}") + warned(warning)
    yield 1, raised(f"RuntimeError: {new}")
    yield -6, uncaught(f"{old}\nLast error:\n{warning}")
    yield -6, new_backend(f"Aborting process on rank 3 due to error - {new}")
    yield -6, warned(warning) + new_backend(f"Aborting process on rank 3 due to error - nccl hit async error: {result}")


@pytest.mark.parametrize(
    ("result", "warning", "reason"),
    [
        (REMOTE, "NET/IB: Got completion from peer 10.0.0.2<4> with status=IBV_WC_RETRY_EXC_ERR(12)", "infiniband"),
        (SYSTEM, "NET/IB : mlx5_0:1 async fatal event: local catastrophic error", "infiniband"),
        (REMOTE, "NET/OFI Request 0x7f completed with error. RC: 103. Error: 4126 (Unresponsive receiver)", "efa"),
        (SYSTEM, "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", "locked_memory"),
        (SYSTEM, "socketStartConnect: Connect to 10.0.0.2<4> failed : No route to host", "network_setup"),
        (USAGE, "Bootstrap : no socket interface found", "network_setup"),
        (USAGE, "Failed to initialize any NET plugin", "network_setup"),
        (USAGE, "Duplicate GPU detected : rank 3 and rank 0 both on CUDA device 1000", "gpu_choice"),
        (USAGE, "Trying to send to self without a matching recv", "nccl_usage"),
        (CUDA, "Cuda failure 214 'uncorrectable ECC error encountered'", "gpu_ecc"),
        (CUDA, "Cuda failure 'out of memory'", "cuda_oom"),
        (CUDA, "Cuda failure 1 'invalid argument'", "nccl_error"),
        (CUDA, "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 9 : CUDA error 401", "fabric_manager"),
        (SYSTEM, "nvmlDeviceGetHandleByIndex(3) failed: Unknown Error", "gpu_driver"),
        (SYSTEM, "Failed to open libnvidia-ml.so.1", "gpu_driver"),
        (REMOTE, "socketProgress: Connection closed by remote peer n2<4>", "peer"),
        (REMOTE, "", "peer"),
    ],
)
def test_nccls_warning_gives_the_reason_however_it_reaches_the_log(result, warning, reason):
    assert {diagnose("rank 3", *form)[0].reason for form in forms(result, warning)} == {reason}


@pytest.mark.parametrize(
    "warning",
    [
        "NET/OFI Failed to initialize sendrecv protocol",
        "NET/OFI Unable to find a protocol that worked.  Failing initialization.",
        "NET/IB : mlx5_0:1 Got non-fatal async event: client reregistration(17)",
        "Call to ibv_open_device failed",
        "nvmlDeviceGetP2PStatus(0,1,NVML_P2P_CAPS_INDEX_READ) failed: Not Supported",
    ],
)
def test_a_warning_that_nccl_gets_over_decides_nothing(warning):
    for result in (SYSTEM, REMOTE):
        assert {diagnose("rank 3", *form)[0].origin for form in forms(result, warning)} == {"unknown"}


WAITS = [
    (-6, logged(TIMEOUT) + logged("To avoid data inconsistency, we are taking the entire process down.")),
    (-6, uncaught(TIMEOUT) + "Fatal Python error: Aborted\n" + "Thread 0x7f (most recent call first):\n" * 60),
    (134, uncaught(TIMEOUT)),
    (-6, raised("OSError: cannot read a sample", frame="load") + uncaught(TIMEOUT)),
    (-6, logged(TIMEOUT) + warned("NET/IB: Got completion from peer 10.0.0.2<4> with status=5") + uncaught(TIMEOUT)),
    (-6, logged("[PG ID 0 Rank 3] ProcessGroupNCCL's watchdog got stuck for 480 seconds", "F")),
    (-6, logged("Terminating the process after a dump, due to ProcessGroupNCCL watchdog hang.", "F")),
    (-6, new_backend("Operation timed out after 600001 ms")),
    (-6, new_backend("Aborting process on rank 3 due to timeout - timeout watchdog detected operation timeout")),
    (1, raised("RuntimeError: NCCL operation timed out")),
    (1, raised("RuntimeError: Work timed out during finalize")),
    (1, raised("torch.distributed.DistBackendError: NCCL split failed timed out after 600000 ms")),
    (1, raised("torch.distributed.DistBackendError: [Rank 3] Work WorkNCCL(SeqNum=7) timed out in blocking wait.")),
    (1, raised("RuntimeError: Monitored Barrier met an error: \n[Rank 0]: Ranks 1 failed to pass monitoredBarrier")),
    (1, raised("RuntimeError: [3] is setting up NCCL communicator, but store->get('0') got error: Socket Timeout")),
    (1, raised("RuntimeError: NCCL operation timed out") + CHAINED + raised("RuntimeError: the training failed")),
    (-11, raised("RuntimeError: NCCL operation timed out")),
]


@pytest.mark.parametrize(("code", "output"), WAITS)
def test_a_rank_that_timed_out_is_not_blamed(code, output):
    cause, weight = diagnose("rank 3", code, output)
    assert (cause.reason, weight) == ("collective_timeout", Weight.COLLATERAL)
    assert diagnose_halted("rank 3", output) is None


@pytest.mark.parametrize(
    ("error", "counts"),
    [(f"NCCL Async Error: {REMOTE}", False), ("CUDA error: invalid device ordinal", False), (ECC, True)],
)
def test_a_failure_counts_against_its_node_only_if_a_spare_could_help(error, counts):
    cause = diagnose("rank 3", 1, raised(f"RuntimeError: {error}"))[0]
    assert replace(cause, host="n1").blames_host is counts


QUERY = "CUDA error during end event query: uncorrectable ECC error encountered (214)"
FIRST_CALL = "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions? Error"
NO_FABRIC = f"cuda/__init__.py:1: UserWarning: CUDA initialization: {FIRST_CALL} 802: system not yet initialized\n"
ASSERTION = "Indexing.cu:1: select: block: [1,0,0], thread: [9,0,0] Assertion `index < size` failed.\n"
LOST_PEER = f"RuntimeError: NCCL Async Error: {REMOTE}"


@pytest.mark.parametrize(
    ("code", "output", "reason"),
    [
        (-6, new_backend(QUERY) + new_backend("Aborting process on rank 3 due to error - timeout watchdog"), "gpu_ecc"),
        (-6, new_backend(QUERY) + new_backend("Aborting process due to timeout"), "gpu_ecc"),
        (-6, raised(LOST_PEER) + uncaught(ECC), "gpu_ecc"),
        (-6, raised("KeyError: 'lr'") + uncaught(TIMEOUT), "exception"),
        (-6, warned("NET/IB: Got completion from peer 10.0.0.2<4> with status=12") + uncaught(TIMEOUT), "infiniband"),
        (1, raised(f"RuntimeError: {ECC}") + CHAINED + raised("ValueError: cannot save"), "gpu_ecc"),
        (1, NO_FABRIC + raised("ValueError: This set-up does not support bf16 on a GPU"), "fabric_manager"),
        (1, NO_MULTICAST + raised(f"RuntimeError: NCCL error: {CUDA}"), "fabric_manager"),
        (1, "A call has failed\n  (CUDA_ERROR_ECC_UNCORRECTABLE)\n", "gpu_ecc"),
        (1, NO_FABRIC + raised("RuntimeError: No CUDA GPUs are available"), "fabric_manager"),
        (1, NO_FABRIC + raised("KeyError: 'lr'"), "exception"),
        (1, ASSERTION * 500 + raised("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"), "device_assert"),
        (1, raised("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), "cuda_error"),
        (1, raised("RuntimeError: CUDA error: invalid device ordinal"), "gpu_choice"),
        (1, raised(f"RuntimeError: {FIRST_CALL} 101: invalid device ordinal"), "gpu_driver"),
        (1, raised("RuntimeError: CUDA error: no kernel image is available for execution"), "environment"),
        (1, raised("RuntimeError: Detected mismatch between collectives on ranks. Rank 3 is"), "collective_mismatch"),
        (1, raised("OSError: [Errno 5] Input/output error: '/data/a'"), "io_error"),
        (1, raised("socket.gaierror: [Errno -3] Temporary failure in name resolution"), "network_setup"),
        (1, "  File \"train.py\", line 1\n    (\nSyntaxError: '(' was never closed\n", "exception"),
    ],
)
def test_the_telling_error_is_found_among_those_around_it(code, output, reason):
    assert diagnose("rank 3", code, output)[0].reason == reason


@pytest.mark.parametrize(
    "prefix", ["[rank3]: ", "[default0]:[rank3]: ", "3: ", "[1,3]<stderr>:", "(Worker pid=7) ", "ERROR 20:00:{:02} | "]
)
def test_a_prefix_on_every_line_hides_nothing(prefix):
    output = raised(f"RuntimeError: NCCL error: {CUDA}\nLast error:\nCuda failure 'out of memory'")
    lines = [prefix.format(second) + line for second, line in enumerate(output.splitlines())]
    cause = diagnose("rank 3", 1, "\r\n".join(lines))[0]
    assert (cause.reason, cause.detail.splitlines()[0]) == ("cuda_oom", "Traceback (most recent call last):")


def test_only_the_rank_whose_disk_is_full_is_blamed_for_a_distributed_checkpoint():
    inner = raised("OSError: [Errno 28] No space left on device", frame="write").replace("):", "): (RANK 3)", 1)
    output = raised("torch.distributed.checkpoint.api.CheckpointException: CheckpointException ranks:[3]") + inner
    assert [diagnose(f"rank {rank}", 1, output)[0].reason for rank in (3, 0)] == ["disk_full", "peer"]


def test_a_warning_from_c_reaches_the_table_though_the_process_aborts():
    text = warned("NET/IB: Got completion from peer 10.0.0.2<4> with status=12")
    text += new_backend(f"Aborting process on rank 3 due to error - nccl hit async error: {REMOTE}")
    program = f"import ctypes, os; ctypes.CDLL(None).puts({text.encode()!r}); os.abort()"
    command = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", sys.executable, "-u", "-X", "faulthandler", "-c", program]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    assert diagnose("rank 3", done.returncode, done.stdout)[0].origin == "network"


CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
WORKER_GONE = "RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly"
LAUNCHER = "subprocess.CalledProcessError: Command '['/opt/venv/bin/python3.11', 'train.py']' returned non-zero exit"
BAR = " 12%|#   | 120/1000 [01:00<07:20, 2.00it/s]"


@pytest.mark.parametrize(
    ("code", "output", "reason"),
    [
        (1, raised(WORKER_GONE), "child_process"),
        (1, raised("_queue.Empty") + CAUSED + raised(WORKER_GONE), "child_process"),
        (1, raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "), "child_process"),
        (1, raised("torch.multiprocessing.spawn.ProcessExitedException: process 0 ended by SIGBUS"), "child_process"),
        (1, raised(LAUNCHER), "child_process"),
        (1, raised("RuntimeError: No CUDA GPUs are available"), "no_gpu"),
        (1, raised("OSError: [Errno 30] Read-only file system: '/data/a'"), "system_error"),
        (1, raised("urllib.error.HTTPError: HTTP Error 503: Service Unavailable"), "connection"),
        (1, raised("RuntimeError: cuBLAS Error: CUBLAS_STATUS_INTERNAL_ERROR"), "cuda_error"),
        (
            1,
            raised("RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"),
            "cuda_error",
        ),
        (-6, new_backend("Aborting process on rank 3 due to error - timeout watchdog detected an error"), "nccl_error"),
        (-6, logged("a message of a later release", "F"), "nccl_error"),
        (-6, BAR + new_backend("Operation timed out after 9 ms") + "Thread 0x7f:\n" * 60, "collective_timeout"),
    ],
)
def test_an_error_that_does_not_say_why_blames_neither_program_nor_node(code, output, reason):
    cause = diagnose("rank 3", code, output)[0]
    assert (cause.reason, cause.origin) == (reason, "unknown")


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (raised(f"RuntimeError: {ECC}") + raised(LAUNCHER), "gpu_ecc"),
        (raised(LAUNCHER, frame="probe") + raised("KeyError: 'lr'"), "exception"),
        (raised("subprocess.CalledProcessError: Command '['gcc', '-I/include/python3.11']' returned 1"), "exception"),
        (raised("OSError: [Errno 39] Directory not empty: 'step-9'"), "exception"),
        (raised("urllib.error.HTTPError: HTTP Error 404: Not Found"), "exception"),
    ],
)
def test_a_clear_error_of_a_child_or_a_call_keeps_its_origin(output, reason):
    assert diagnose("rank 3", 1, output)[0].reason == reason


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("RuntimeError: [gloo/transport/tcp/device.cc:9] ifa. Unable to find address for: ib7", "network_setup"),
        ("OSError: Cannot write (at 20:00\n, errno = 28, message = 'No space left on device')", "disk_full"),
        (f"Exception: the worker failed with RuntimeError('{ECC}')", "gpu_ecc"),
        ("RuntimeError: cudaMemcpyAsync(to, from) failed with 214: uncorrectable ECC error encountered", "gpu_ecc"),
        (f"RuntimeError: It failed in the TorchScript interpreter.\nIts stack:\n  f\nRuntimeError: {ECC}", "gpu_ecc"),
        ("RuntimeError: write(): fd 9 failed with Input/output error", "io_error"),
        ("RuntimeError: Triton Error [CUDA]: invalid argument", "exception"),
        ("RuntimeError: cudaSetDevice(9) failed: invalid device ordinal", "gpu_choice"),
        ("RuntimeError: mlx5_0: ibv_create_cq(cqe=9) failed: Cannot allocate memory", "locked_memory"),
        ("socket.gaierror: [Errno -5] No address associated with hostname", "network_setup"),
        ("pynvml.NVMLError_DriverNotLoaded: Driver Not Loaded", "gpu_driver"),
        ("RuntimeError: cublas runtime error : the GPU program failed to execute", "cuda_error"),
        ("RuntimeError: the call to the reward server timed out", "timeout"),
        ("ValueError: cuda_graphs must be one of: on, off", "exception"),
        ("TypeError: init_process_group() got an unexpected keyword argument 'timeout_s'", "exception"),
    ],
)
def test_a_known_text_is_found_in_another_librarys_wording(error, reason):
    assert diagnose("rank 3", 1, raised(error))[0].reason == reason
