import io
import math
import random
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._node import blocks, curve, metrics
from ansible_collections.muster.train.plugins.plugin_utils._report import chart

LOGS = Path(__file__).parents[2] / "fixtures/logs"


def curves(text, pattern=metrics.LOSS, most=1000):
    data = text if isinstance(text, bytes) else text.encode()
    return curve.trace(io.BytesIO(data), len(data), pattern, most)


def trace(*args, **kwargs):
    return curves(*args, **kwargs).values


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
        ("Epoch 0:  5%| | 5/99 [00:01<00:20, 4.5it/s, loss=-0.25]\r", 5, -0.25),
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
    with (
        mock.patch.multiple(blocks, _BLOCK=chunk, _MARGIN=100, _MOST_PROCESSES=1),
        mock.patch.object(curve, "_MOST_SPANS", 20),
    ):
        points = trace(text, most=most)
    finite, sound = [value for value in values if not math.isnan(value)], [point for point in points if point.count]
    assert len(points) <= most
    assert (sum(p.count for p in points), sum(p.broken for p in points)) == (len(finite), len(values) - len(finite))
    assert max((point.high for point in sound), default=None) == max(finite, default=None)
    assert min((point.low for point in sound), default=None) == min(finite, default=None)
    assert points[-1].step == len(values) - 1


@given(st.lists(st.binary() | st.floats().map(lambda value: f"loss {value}\n".encode()) | st.just(b"step 3 ")))
def test_any_log_gives_a_chart_that_stays_in_its_box(pieces):
    drawn = chart.draw([chart.Series("attempt 1", curves(b"".join(pieces), most=4))])
    for line in drawn.lines if drawn else ():
        assert all(0 <= float(number) <= 100 for number in f"{line.points} {line.band}".replace(",", " ").split())


@pytest.mark.parametrize("end", [b"\n", b""])
def test_memory_does_not_grow_with_the_log_or_its_lines(end):
    def peak(lines):
        data = (b"step 1 loss 2.5 " + b"x" * 1000 + end) * lines
        log = io.BytesIO(data)
        tracemalloc.start()
        try:
            with mock.patch.object(curve, "_MOST_SPANS", 20):
                assert curve.trace(log, len(data), metrics.LOSS, 10).values
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < 1.2 * peak(2_000)


def test_several_processes_give_each_point_its_own_run_of_the_values(tmp_path):
    values = [random.Random(step).randrange(10_000) / 16 for step in range(5000)]
    (log := tmp_path / "log").write_text("".join(f"step {step} loss {value}\n" for step, value in enumerate(values)))
    small = mock.patch.multiple(blocks, _BLOCK=500, _BLOCKS_WORTH_A_PROCESS=10)
    with small, mock.patch("os.sched_getaffinity", return_value={0, 1, 2}), log.open("rb") as file:
        points = curve.trace(file, log.stat().st_size, metrics.LOSS, 50).values

    runs = [values[start : start + 128] for start in range(0, 5000, 128)]
    assert [(p.count, p.low, p.high, p.last) for p in points] == [(len(r), min(r), max(r), r[-1]) for r in runs]
    assert [point.mean for point in points] == pytest.approx([sum(run) / len(run) for run in runs])
    assert steps(points) == [*range(127, 5000, 128), 4999]


def steps(points):
    return [point.step for point in points]


@pytest.mark.parametrize("chunk", [37, 1 << 20])
def test_a_real_trainer_log_gives_steps_evaluations_and_no_closing_mean(chunk):
    log = (LOGS / "trainer.log").read_bytes()
    with mock.patch.object(blocks, "_BLOCK", chunk):
        found = curves(log)
    assert steps(found.values) == [4, 8, 12, 16, 20]
    assert [(point.step, point.mean) for point in found.evaluations] == [(10, 1.119), (20, 0.4049)]
    assert found.broken_gradients == ()
    diverged = curves(log.replace(b"'grad_norm': '", b"'grad_norm': 'nan', 'was': '"))
    assert steps(diverged.broken_gradients) == [4, 8, 12, 16, 20]


def test_the_bar_of_a_model_being_saved_is_not_the_step():
    log = b"{'loss': '0.07', 'epoch': '1.2'}\n\rWriting model shards:   0%|          | 0/1 [00:00<?, ?it/s]\n"
    assert steps(curves(log).values) == [None]


@pytest.mark.parametrize("chunk", [370, 1 << 20])
def test_a_real_lightning_log_gives_one_loss_for_each_step_and_one_evaluation_for_each_epoch(chunk):
    with mock.patch.object(blocks, "_BLOCK", chunk):
        found = curves((LOGS / "lightning.log").read_bytes())
    assert steps(found.values) == list(range(1, 13))
    assert steps(found.evaluations) == [4, 8, 12]


TITAN = """\
[titan] 10:00:01,000 - root - INFO - \x1b[31mstep: 10  \x1b[32mloss:  7.9100  \x1b[33mgrad_norm:     nan  tps: 9
[titan] 10:00:02,000 - root - INFO - \x1b[33mvalidate step: 10  \x1b[32mloss:  8.2500  tps: 9
"""
MEGATRON = (
    " [2026-01-05 10:00:01] iteration       10/    5000 | consumed samples:         5120"
    " | elapsed time per iteration (ms): 912.4 | throughput per GPU (TFLOP/s/GPU): 401.2"
    " | energy per GPU (J/iter/GPU): 512.9 | power per GPU (W/GPU): 562.1 | learning rate: 1.500000E-05"
    " | global batch size:   512 | lm loss: 7.910000E+00 | loss scale: 1.0 | grad norm: nan"
    " | number of skipped iterations:   0 | number of nan iterations:   0 |\n"
    " validation loss at iteration 10 | lm loss value: 8.250000E+00 | lm loss PPL: 3.827626E+03 |\n"
    " validation loss at iteration 10 on test set | lm loss value: 9.000000E+00 | lm loss PPL: 8.103084E+03 |\n"
)


@pytest.mark.parametrize("log", [TITAN, MEGATRON], ids=["torchtitan", "Megatron"])
def test_lines_written_in_the_formats_of_torchtitan_and_megatron_are_read(log):
    found = curves(log)
    assert [(point.step, point.mean) for point in (*found.values, *found.evaluations)] == [(10, 7.91), (10, 8.25)]
    assert steps(found.broken_gradients) == [10]


def test_the_figures_of_a_chart_are_those_of_the_last_run():
    runs = [chart.Series("a", curves("loss 9\nloss 1\n"), 1), chart.Series("b", curves("loss 5\nloss 4\n"), 2)]
    drawn = chart.draw(runs)
    assert (drawn.low, drawn.high, drawn.last) == ("4", "5", "4")
    assert drawn.lines[0].start[0] == drawn.lines[1].start[0]
