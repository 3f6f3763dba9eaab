import subprocess
import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Weight
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.diagnosis import (
    diagnose,
    diagnose_halted,
    diagnose_silent,
)

PEER = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.3]:5121"


def traceback(error, prefix="[rank3]: "):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "    step()", error]
    return "step 1\n" + "".join(f"{prefix}{line}\n" for line in lines)


@pytest.mark.parametrize(
    ("code", "output", "reason", "weight"),
    [
        (1, traceback("KeyError: 'lr'"), "exception", Weight.PRIMARY),
        (1, traceback("torch.OutOfMemoryError: CUDA out of memory. Tried 2 GiB"), "cuda_oom", Weight.PRIMARY),
        (1, traceback("OSError: [Errno 28] No space left on device", ""), "disk_full", Weight.PRIMARY),
        (1, traceback(PEER), "peer", Weight.COLLATERAL),
        (1, traceback("ConnectionResetError: [Errno 104] Connection reset by peer"), "connection", Weight.COLLATERAL),
        (
            -6,
            "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL",
            "collective_timeout",
            Weight.COLLATERAL,
        ),
        (1, traceback("RuntimeError: Timed out waiting 9000ms for recv"), "collective_timeout", Weight.COLLATERAL),
        (-9, traceback(PEER), None, Weight.PRIMARY),
        (2, traceback("ValueError: handled") + "step\n" * 50, None, Weight.PRIMARY),
    ],
)
def test_the_usual_deaths_are_told_apart(code, output, reason, weight):
    cause, found = diagnose("rank 3", code, output)
    assert (cause.reason, found, cause.exit_code) == (reason, weight, code)
    assert cause.remedy


def test_an_exception_is_shown_with_its_traceback():
    cause, _weight = diagnose("rank 3", 1, traceback("KeyError: 'lr'"))
    assert cause.summary == "rank 3 exited with 1: KeyError: 'lr'"
    assert cause.detail.startswith("Traceback")


@pytest.mark.parametrize(("code", "reason"), [(-9, "oom_killer"), (137, "oom_killer"), (-11, None)])
def test_the_oom_killer_is_blamed_for_a_kill_alone(code, reason):
    assert diagnose("rank 0", code, "", oom_killed=True)[0].reason == reason


def test_a_rank_that_we_ended_is_blamed_only_for_an_error_of_its_own():
    assert diagnose_halted("rank 3", traceback("KeyError: 'lr'")).summary == "rank 3 raised KeyError: 'lr'"
    for output in ("step 1\n", traceback(PEER), traceback("KeyboardInterrupt")):
        assert diagnose_halted("rank 3", output) is None


def abort(error):
    frames = "Exception raised from run at a.cpp:1 (most recent call first):\n" + "frame #0: run() + 0x1\n" * 50
    return f"terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  {error}\n{frames}"


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ("[Rank 3] Watchdog caught collective operation timeout", "collective_timeout"),
        ("NCCL error: remote process exited or there was a network error", "peer"),
        ("CUDA error: device-side assert triggered", "device_assert"),
    ],
)
def test_an_abort_is_explained_by_its_exception_however_long_its_stack(error, reason):
    cause, _weight = diagnose("rank 3", -6, abort(error))
    assert (cause.reason, cause.summary) == (reason, f"rank 3 was killed by SIGABRT: {error}")


def test_the_summary_of_an_nccl_error_says_what_went_wrong():
    output = traceback("DistBackendError: NCCL error, invalid usage\nncclInvalidUsage\nLast error:\nDuplicate GPU")
    assert diagnose("rank 3", 1, output)[0].summary.endswith("invalid usage (Duplicate GPU)")


def of_program(text, *args):
    done = subprocess.run(
        [sys.executable, "-c", text, *args], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    return diagnose("rank 3", done.returncode, done.stdout)


HOOKS = [
    "atexit.register(fail)",
    "[atexit.register(fail) for _ in range(30)]",
    "weakref.finalize(sys, fail)",
    "keep = type('Loader', (), {'__del__': lambda _self, fail=fail: fail()})()",
    "threading.Timer(0.3, fail).start()",
]


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize("error", ["ValueError('in the hook')", f"RuntimeError({PEER!r})"])
def test_what_is_raised_on_the_way_out_does_not_hide_the_cause(hook, error):
    program = f"import atexit, sys, threading, weakref\ndef fail(error={error}): raise error\n{hook}\n{{}}['lr']"
    cause, weight = of_program(program)
    assert (cause.summary, weight) == ("rank 3 exited with 1: KeyError: 'lr'", Weight.PRIMARY)
    assert cause.detail.count("Traceback") == 1 or "Timer" in hook


def test_a_hooks_error_does_not_make_a_rank_that_lost_its_peer_the_culprit():
    output = (
        traceback(PEER) + "Exception ignored in atexit callback: <function save>\n" + traceback("OSError: no", "")[7:]
    )
    assert diagnose("rank 3", 1, output)[1] is Weight.COLLATERAL
    assert diagnose_halted("rank 3", output) is None


def test_a_barrier_in_a_finally_block_does_not_hide_the_cause():
    cause, _weight = of_program(f"try: {{}}['lr']\nfinally: raise RuntimeError({PEER!r})")
    assert cause.summary.endswith("KeyError: 'lr'")


def test_a_nested_launchers_summary_does_not_hide_its_ranks_exception():
    summary = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", "") + "=====\n" * 60
    output = traceback("KeyError: 'lr'") + traceback(PEER) + summary
    assert diagnose("rank 0", 1, output)[0].summary.endswith("KeyError: 'lr'")
    assert "ChildFailedError" in diagnose("rank 0", 1, summary)[0].summary


def test_a_silent_rank_is_blamed_only_if_its_exception_is_its_last_word():
    assert diagnose_silent("rank 3", traceback("KeyError: 'lr'")).summary.endswith("KeyError: 'lr', and then hung")
    assert diagnose_silent("rank 3", traceback("KeyError: 'lr'") + "step\n" * 20) is None


def test_a_parsers_complaint_is_a_usage_error_and_another_exit_with_2_is_not():
    parser = "import argparse; p = argparse.ArgumentParser('train.py')\n"
    parser += "for n in range(600): p.add_argument(f'--option-{n}')\np.parse_args()"
    cause, _weight = of_program(parser, "--lrr=1")
    assert (cause.reason, cause.summary.endswith("unrecognized arguments: --lrr=1")) == ("usage", True)
    unused = traceback("ValueError: Some specified arguments are not used by the HfArgumentParser: ['--lrr']")
    assert diagnose("rank 0", 1, unused)[0].reason == "usage"
    assert diagnose("rank 0", 2, "cp: error: cannot read the shard\n")[0].reason is None


def nccl(last_error):
    head = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error"
    return f"{head}\nncclSystemError: System call or external library call failed.\nLast error:\n{last_error}"


DEVICE_COUNT = "RuntimeError: Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions? Error"
XLA = "jaxlib.xla_extension.XlaRuntimeError:"
WORKER = "RuntimeError: DataLoader worker (pid 7) is killed by signal:"
FAULTS = [
    ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "gpu_ecc", "node"),
    (f"{XLA} INTERNAL: failed: CUDA_ERROR_ECC_UNCORRECTABLE: uncorrectable ECC error encountered", "gpu_ecc", "node"),
    ("torch.AcceleratorError: CUDA error: uncorrectable NVLink error detected", "gpu_nvlink", "node"),
    (nccl("nvmlDeviceGetHandleByIndex(3) failed: GPU is lost"), "gpu_lost", "node"),
    (nccl("nvmlInit_v2() failed: Driver/library version mismatch"), "gpu_driver", "node"),
    (f"{DEVICE_COUNT} 802: system not yet initialized", "fabric_manager", "node"),
    (f"{DEVICE_COUNT} 803: system has unsupported display driver / cuda driver combination", "gpu_driver", "node"),
    ("RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable", "gpu_busy", "node"),
    (nccl("NET/IB: Got completion from peer 10.0.0.2<4> with status=12 opcode=129"), "infiniband", "network"),
    (nccl("Call to ibv_modify_qp failed with 110 Connection timed out"), "infiniband", "network"),
    (nccl("NET/OFI Request 0x7f completed with error. RC: 5. Error: Unresponsive receiver"), "efa", "network"),
    (nccl("Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)"), "shm_full", "node"),
    (f"{WORKER} Bus error. It is possible that dataloader's workers are out of shared memory.", "shm_full", "node"),
    ("RuntimeError: unable to write to file </torch_1_2_0>: No space left on device (28)", "shm_full", "node"),
    ("OSError: [Errno 24] Too many open files: 'a'", "open_files", "program"),
    ("RuntimeError: received 0 items of ancdata", "open_files", "program"),
    ("OSError: [Errno 116] Stale file handle", "stale_file_handle", "node"),
    (f"{WORKER} Killed. ", "oom_killer", "program"),
    (nccl("Cuda failure 2 'out of memory'"), "cuda_oom", "program"),
    (nccl("Failed to CUDA calloc 6291456 bytes"), "cuda_oom", "program"),
    (f"{XLA} RESOURCE_EXHAUSTED: Out of memory while trying to allocate 7406166528 bytes.", "cuda_oom", "program"),
    ("RuntimeError: CUDA error: device-side assert triggered", "device_assert", "program"),
    ("RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered", "illegal_access", "program"),
    ("RuntimeError: CUDA error: unspecified launch failure", "cuda_error", "unknown"),
    (nccl("something new"), "nccl_error", "unknown"),
]


@pytest.mark.parametrize(("error", "reason", "origin"), FAULTS)
def test_a_librarys_message_says_whose_fault_it_is(error, reason, origin):
    in_watchdog = "[PG ID 0 Rank 3] Process group watchdog thread terminated with exception: " + error.split(": ", 1)[1]
    for code, output in ((1, traceback(error)), (-6, abort(in_watchdog))):
        cause = diagnose("rank 3", code, output)[0]
        assert (cause.reason, cause.origin) == (reason, origin)
        assert "Fix the program" not in cause.remedy


@pytest.mark.parametrize(
    "words",
    [
        "we retry after a CUDA error: uncorrectable ECC error encountered",
        "the small batch avoids CUDA out of memory",
        "set NCCL_IB_TIMEOUT if you see NET/IB: Got completion with error",
        "this test is about Too many open files and No space left on device",
        "expected no Watchdog caught collective operation timeout",
    ],
)
def test_a_message_that_only_mentions_a_fault_is_not_that_fault(words):
    assert diagnose("rank 3", 1, traceback(f"ValueError: {words}"))[0].reason == "exception"
    assert diagnose("rank 3", 1, f"INFO {words}\n")[0].origin == "unknown"


def test_an_error_that_only_sums_up_is_explained_by_the_lines_before_it():
    gone = traceback("RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly")
    chained = (
        traceback(f"{WORKER} Killed. ") + "The above exception was the direct cause of the following:\n" + gone[7:]
    )
    assert diagnose("rank 3", 1, chained)[0].reason == "oom_killer"
    warned = "n1:7:8 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion with error 12\n"
    assert (
        diagnose("rank 3", 1, warned + traceback("RuntimeError: NCCL error: unhandled system error"))[0].origin
        == "network"
    )
    assert diagnose("rank 3", 1, warned + traceback("KeyError: 'lr'"))[0].origin == "program"


def test_a_crash_is_placed_in_the_users_code_by_its_dump_or_else_by_the_probe():
    heading = "step 1\n 3%|  | 3/90Fatal Python error: Segmentation fault\n\n"
    other = 'Thread 0x01 (most recent call first):\n  File "a.py", line 1 in idle\n\n'
    own = 'Current thread 0x02 (most recent call first):\n  File "/v/site-packages/x.py", line 5 in op\n'
    dump = f'{heading}{other}{own}  File "a.py", line 9 in train\n\nExtension modules: x (total: 1)\n'
    for code in (-11, 139):
        cause = diagnose("rank 0", code, dump, last_seen=["old (a.py:2)"])[0]
        assert cause.summary.endswith(", at train (a.py:9)")
        assert cause.detail.endswith("first:\n  op (/v/site-packages/x.py:5)\n  train (a.py:9)")
    assert diagnose("rank 0", -11, heading, last_seen=["old (a.py:2)"])[0].summary.endswith("seen at old (a.py:2)")
    assert diagnose("rank 0", 1, dump + traceback("KeyError: 1"))[0].summary == "rank 0 exited with 1: KeyError: 1"
