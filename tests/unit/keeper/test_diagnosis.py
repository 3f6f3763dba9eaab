import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Weight
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.diagnosis import diagnose, diagnose_halted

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
        (1, traceback("ConnectionResetError: [Errno 104] Connection reset by peer"), "exception", Weight.PRIMARY),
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
        ("CUDA error: device-side assert triggered", "exception"),
    ],
)
def test_an_abort_is_explained_by_its_exception_however_long_its_stack(error, reason):
    cause, _weight = diagnose("rank 3", -6, abort(error))
    assert (cause.reason, cause.summary) == (reason, f"rank 3 was killed by SIGABRT: {error}")


def test_the_summary_of_an_nccl_error_says_what_went_wrong():
    output = traceback("DistBackendError: NCCL error, invalid usage\nncclInvalidUsage\nLast error:\nDuplicate GPU")
    assert diagnose("rank 3", 1, output)[0].summary.endswith("invalid usage (Duplicate GPU)")
