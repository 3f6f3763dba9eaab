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
