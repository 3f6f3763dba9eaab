"""The shuffle benchmark's last line, and the comparison that is made of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.codec import encode
from ansible_collections.muster.train.plugins.module_utils._job.means import BYTE_UNITS, Means, last_means
from ansible_collections.muster.train.plugins.module_utils._job.model import State
from ansible_collections.muster.train.plugins.plugin_utils._output.comparison import Row, Tuning, describe_comparison

RATES = "local throughput: 512 MiB/s | global throughput: 1.50 GiB/s"


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("250 ns", 25e-8), ("7.50 µs", 75e-7), ("7 us", 7e-6), ("812.25 ms", 0.81225), ("9 s", 9), ("0.52 sec", 0.52),
     ("1.50 min", 90), ("2 h", 7200)],
)  # fmt: skip
def test_every_unit_of_time_is_read(time, seconds):
    line = f"[3:PRINT:0:2026-01-01 10:00:00.1] means: {time} | {RATES} | nranks: 3 | device memory peak: 35 GiB"
    assert last_means([line]) == Means(pytest.approx(seconds), 512 << 20, 3 << 29)


@pytest.mark.parametrize(
    "line",
    [f"elapsed: 1 s | {RATES}", f"means: nan s | {RATES}", f"means: 1 s | {RATES}"[:-3], f"means: 1 year | {RATES}"],
)
def test_other_and_broken_lines_give_no_figures(line):
    assert last_means([line]) is None


@given(st.floats(1, 1e25), st.lists(st.text()))
def test_a_rate_is_read_back_to_its_printed_precision_among_any_other_output(rate, noise):
    size, power = rate, 0
    while size >= 1024:
        size, power = size / 1024, power + 1
    printed = f"{size:.2f}".removesuffix(".00") + f" {BYTE_UNITS[power]}/s"
    means = last_means([*noise, f"means: 1 s | local throughput: {printed} | global throughput: 1 B/s", *noise])
    assert means.local_throughput == pytest.approx(rate, rel=0.005)


def test_the_table_shows_ratios_each_limit_in_force_and_no_figure_for_a_failed_run():
    limits = {host: {"net.core.rmem_max": value} for host, value in (("a", "134217728"), ("b", "212992"))}
    rows = [
        Row("auto", 1, State.SUCCEEDED, 2, {}, {}, (), 0.5, 0.75, 2 << 30, 4 << 30),
        Row("tcp", 2, State.SUCCEEDED, 2, {}, {}, (), 2, 2, 512 << 20, 1 << 30),
        Row("tcp_tuned", 3, State.FAILED, 2, {}, limits, ("not raised on b.",)),
    ]
    lines = describe_comparison({"benchmark": "bench", "comparison": encode(rows)}).splitlines()
    assert [" ".join(line.split()) for line in lines[2:]] == [
        "auto 1 succeeded 0.5 s 0.75 s 2.00 GiB/s 4.00 GiB/s 1.00 - -",
        "tcp 2 succeeded 2 s 2 s 512.00 MiB/s 1.00 GiB/s 0.25 - -",
        "tcp_tuned* 3 failed - - - - - 212992,134217728 unknown",
        "* tcp_tuned: not raised on b.",
    ]


@pytest.mark.parametrize("result", [{"status": "skipped", "msg": "no root"}, {"unreachable": True}, {}])
def test_only_a_tuning_that_was_done_counts_as_done(result):
    assert Tuning.of(result).problem
    assert not Tuning.of({**result, "status": "ok"}).problem
