"""The steps in a rank's output."""

import itertools
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.logs.logfile import LogFile
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.step_reader import StepReader
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.stream import Destination, Stream

LOGS = Path(__file__).resolve().parents[2] / "fixtures/logs"


def read(log, chunk=50):
    data, reader = log.encode() if isinstance(log, str) else log, StepReader(itertools.count().__next__)
    stream = Stream(Destination("rank 0", "", ""), LogFile("/dev/null/none"), [])
    for start in range(0, len(data) + 1, chunk):
        reader.feed(stream.write(data[start : start + chunk], start + chunk > len(data)))
    reader.finish()
    return reader.steps


def span(log, chunk=50):
    steps = read(log, chunk)
    return steps and steps.rises and (steps.first, steps.last)


def bar(total, *drawn, title=""):
    return "".join(f"\r{title}{100 * done // total:3}%|##   | {done}/{total} [00:01<00:09,  2.1it/s]" for done in drawn)


@pytest.mark.parametrize("chunk", [1, 37, 1 << 20])
@pytest.mark.parametrize(("name", "expected"), [("trainer", (4, 20)), ("lightning", (1, 12))])
def test_real_logs_give_their_first_and_last_step_however_they_are_cut(name, expected, chunk):
    log = (LOGS / f"{name}.log").read_bytes()
    assert (span(log, chunk), read(log, chunk).is_sure) == (expected, True)


@pytest.mark.parametrize(
    "line",
    [
        "step {} loss 2.5",
        "step {}",
        "iter {}: loss 4.2302, time 31.07ms, mfu -100.00%",
        "12:00:01 rank 1 step {} took 3 ms",
        "Epoch [1/5], Step [{}/600], Loss: 0.31",
        "epoch 1 step 7 global_step {} loss=nan",
        '{{"loss": 2.5, "step": {}}}',
        "[titan] 10:00:01,000 - root - INFO - \x1b[31mstep: {}  \x1b[32mloss:  7.9100",
        " [2026-01-05 10:00:01] iteration {:8}/    5000 | elapsed time per iteration (ms): 912.4 | lm loss: 7.9E+00 |",
    ],
)
def test_plain_lines_give_steps_and_lines_that_only_mention_one_do_not(line):
    noise = (
        "max_iter = 9000\nStep 1/3: load the data\nStep 2/3: build the model\nsaved at step 5\nsaved at step 6\n"
        "best loss 1.2 at step 3\neval step 1 loss 3\nstep 2 val_loss 3\nstep 0.52s\n"
    )
    assert span(noise) is None
    assert span("".join(f"{noise}{line.format(step)}\n" for step in (100, 110, 120)) + noise) == (100, 120)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (bar(500, 0, 61, 62, 63), (61, 63)),
        (bar(40, 0, title="Epoch 0: ") + bar(40, 0, 11, 12, title="Epoch 2: "), (91, 92)),
        ("step 0 loss 9\nstep 110 loss 2\nstep 120 loss 2\n", (110, 120)),
        ("step 0: train loss 4.2, val loss 4.2\niter 0: loss 4\niter 10: loss 3\niter 20: loss 2\n", (0, 20)),
        (bar(9, 0, 5, 9) + "\n" + bar(500, *range(20)) + "\n" + bar(30, 0, 10, 30), (1, 19)),
        (bar(900, 0, 450, 900, title="Map: "), None),
        ("step 1 loss 2\nstep 2 loss 2\nstep 1 loss 2\n", False),
    ],
    ids=["resumed Trainer", "resumed Lightning", "jump", "nanoGPT", "other bars", "titled bar", "by epoch"],
)
def test_only_the_count_of_training_is_taken(log, expected):
    assert span(log) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Resuming training from out", True),
        ("resumed from step 100", True),
        ("resumed from step 0", False),
        ("No checkpoint found, not resuming", False),
        ("Loading checkpoint shards", False),
    ],
)
def test_a_program_may_say_that_it_has_resumed(words, expected):
    assert read(f"{words}\nstep 1 loss 2\n").says_resumed is expected


def test_a_flood_is_only_sampled_and_its_last_step_is_still_found():
    reader = StepReader(lambda: 0)
    for batch in range(100):
        reader.feed(b"".join(b"step %d loss 1 %s\n" % (batch * 100 + n, b"x" * 900) for n in range(1, 101)))
    reader.finish()
    assert (reader.steps.first, reader.steps.last) == (1, 10000)
    assert reader.steps.count < 1500
