"""Properties of reading the loss and the step from a log."""

import io
import math
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._node import blocks, curve, metrics

LINES = [
    "step {step} loss {loss}",
    "step={step} lr=0.001 loss={loss} grad_norm=1.5",
    '{{"step": {step}, "loss": {loss}, "val_loss": 9.5}}',
    "loss: {loss}, iter: {step}",
    "\x1b[31mstep: {step:2}  \x1b[32mloss: {loss}  \x1b[33mmemory: 1.2GiB",
    " iteration {step:8}/  500000 | elapsed time per iteration (ms): 9.1 | lm loss: {loss} | loss scale: 1.0 |",
]
STYLES = st.sampled_from(["{!r}", "{:.4f}", "{:.6E}", "{:g}", "{:+.2f}"])
READINGS = st.lists(st.tuples(st.integers(0, 10**9), st.floats(-1e12, 1e12)), min_size=1, max_size=12)
PIECES = [
    "loss ", "val_loss=", "'loss': ", "{", "0.5", "nan", "-inf", "1e999", "step 7 ", "grad_norm ", "\n", "\n\n", "\r",
    "Epoch 1: 50%|#| 2/4 [00:01, ", "Epoch 1: 0%| | 0/4 [00:00, ", " 10%|#| 3/30 [", "\x1b[3", "1m", "'train_runtime'",
    "x" * 700,
]  # fmt: skip


def points_of(text):
    return curve.trace(io.BytesIO(text.encode()), len(text.encode()), metrics.LOSS, 1000).values


@given(st.sampled_from(LINES), STYLES, READINGS, st.sampled_from(["\n", "\r", "\r\n"]))
def test_each_printed_loss_is_read_with_its_step(line, style, readings, end):
    text = "".join(line.format(step=step, loss=style.format(loss)) + end for step, loss in readings)
    expected = [(step, float(style.format(loss))) for step, loss in readings]
    assert [(point.step, point.last) for point in points_of(text)] == expected


@given(st.sampled_from(LINES), st.sampled_from(["nan", "NaN", "inf", "-inf", "NAN", "Infinity", "-Infinity"]))
def test_a_loss_that_is_no_number_is_counted_as_broken(line, word):
    assert [(point.count, point.broken) for point in points_of(line.format(step=1, loss=word))] == [(0, 1)]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_text_gives_finite_points(pieces):
    for point in points_of("".join(pieces)):
        assert point.count + point.broken == 1
        assert all(map(math.isfinite, (point.mean, point.low, point.high, point.last, point.step or 0)))


@settings(max_examples=40)
@given(st.sampled_from(LINES), READINGS, st.integers(0, 300), st.integers(20, 900))
def test_the_size_of_the_pieces_in_which_a_log_is_read_changes_nothing(line, readings, padding, size):
    text = "".join(f"{line.format(step=step, loss=loss)}\n{'.' * padding}\n" for step, loss in readings)
    with mock.patch.multiple(blocks, _BLOCK=size, _MOST_PROCESSES=1):
        in_pieces = points_of(text)
    assert in_pieces == points_of(text)
