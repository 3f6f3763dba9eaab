import io
import math
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._node import curve
from ansible_collections.muster.train.plugins.plugin_utils._report import chart


def trace(text, pattern=curve.LOSS, most=1000):
    data = text if isinstance(text, bytes) else text.encode()
    return curve.trace(io.BytesIO(data), len(data), pattern, most)


@pytest.mark.parametrize(
    ("line", "step", "loss"),
    [
        ("step 10 loss 2.31", 10, 2.31),
        ("iter 7: loss 4.2676, time 21ms, mfu 3%", 7, 4.2676),
        ("{'loss': 0.693, 'grad_norm': 1.2, 'epoch': 0.1}", None, 0.693),
        ('{"train_loss": "1.5e-3", "global_step": 40}', 40, 0.0015),
        (
            " iteration      100/  5000 | elapsed time per iteration (ms): 9.1 | lm loss: 7.1E+00 | loss scale: 1",
            100,
            7.1,
        ),
        ("\x1b[31mstep: 3  \x1b[32mloss: \x1b[1m 8.25\x1b[39m", 3, 8.25),
        ("Epoch 0:  5%| | 5/99 [00:01<00:20, 4.5it/s, loss=-0.25]\r", None, -0.25),
        ("total_loss: 12.5 (12.9)  dino_loss: 9.1  ibot_loss: 3.4", None, 12.5),
        ("step 500: val loss 3.3, train loss 3.1", 500, 3.1),
    ],
)
def test_the_training_loss_is_found_in_common_forms(line, step, loss):
    assert [(point.step, point.mean) for point in trace(f"{line}\n")] == [(step, loss)]


@pytest.mark.parametrize(
    "line", ["eval_loss: 2", "final loss 1.5", "loss scale: 65536", "gloss 3", "loss info", "loss"]
)
def test_other_numbers_are_not_taken_for_it(line):
    assert trace(line) == ()


def test_a_pattern_may_name_its_step_and_skip_what_is_no_number():
    points = trace("3 1,200\n4 many\n5 inf\n", r"^(?P<step>\d+) (\S+)$")
    assert [(point.step, point.mean, point.broken) for point in points] == [(3, 1200, 0), (5, 0, 1)]


@given(
    st.lists(st.floats(-1e9, 1e9) | st.just(math.nan), min_size=1, max_size=300),
    st.sampled_from(["\n", "\r", "\r\n", " é "]),
    st.integers(1, 500),
    st.integers(2, 50),
)
def test_no_value_or_spike_is_lost_however_the_log_is_cut_and_thinned(values, between, chunk, most):
    text = between.join(f"step {step} loss {value!r}" for step, value in enumerate(values))
    with mock.patch.multiple(curve, _CHUNK=chunk, _LONGEST_MATCH=100):
        points = trace(text, most=most)
    finite, sound = [value for value in values if not math.isnan(value)], [point for point in points if point.count]
    assert len(points) <= most
    assert (sum(p.count for p in points), sum(p.broken for p in points)) == (len(finite), len(values) - len(finite))
    assert max((point.high for point in sound), default=None) == max(finite, default=None)
    assert min((point.low for point in sound), default=None) == min(finite, default=None)
    assert points[-1].step == len(values) - 1


@given(st.lists(st.binary() | st.floats().map(lambda value: f"loss {value}\n".encode()) | st.just(b"step 3 ")))
def test_any_log_gives_a_chart_that_stays_in_its_box(pieces):
    drawn = chart.draw([("attempt 1", trace(b"".join(pieces), most=4))])
    for line in drawn.lines if drawn else ():
        assert all(0 <= float(number) <= 100 for number in f"{line.points} {line.band}".replace(",", " ").split())


class Endless:
    def __init__(self, text):
        self._text = text

    def read(self, size):
        return (self._text * (size // len(self._text) + 1))[:size]


@pytest.mark.parametrize("end", [b"\n", b""])
def test_memory_does_not_grow_with_the_log_or_its_lines(end):
    def peak(size):
        tracemalloc.start()
        try:
            assert curve.trace(Endless(b"step 1 loss 2.5 " + b"x" * 1000 + end), size, curve.LOSS, 100)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40 << 20) < 1.2 * peak(2 << 20)
