import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlperf_logging.compliance_checker.mlp_parser.ruleset_410 import parse_generator
from mlperf_logging.result_summarizer.result_summarizer import _compute_olympic_average

from ansible_collections.muster.train.plugins.module_utils._job.model import State
from ansible_collections.muster.train.plugins.module_utils._trials import mllog
from ansible_collections.muster.train.plugins.module_utils._trials.score import Series, Trial

FAILED, UNTIMED = Trial(State.FAILED), Trial(State.SUCCEEDED)


def series(*trials, benchmark="ssd"):
    return Series(benchmark, "dgx", tuple(t if isinstance(t, Trial) else Trial(State.SUCCEEDED, t) for t in trials))


def event(key, time_ms, **metadata):
    return f":::MLLOG {json.dumps({'key': key, 'time_ms': time_ms, 'value': None, 'metadata': metadata})}\n".encode()


@pytest.mark.parametrize(("benchmark", "dropped"), [("ssd", 1), ("unet3d", 4)])
@given(outcomes=st.lists(st.none() | st.floats(0, 1e6), min_size=1, max_size=12))
def test_the_score_is_that_of_mlperf_logging(benchmark, dropped, outcomes):
    times, failures = [time for time in outcomes if time is not None], outcomes.count(None)
    scored = failures <= dropped and len(outcomes) > 2 * dropped
    expected = _compute_olympic_average(times, failures, dropped) if scored else None

    score, reason = series(*(FAILED if time is None else time for time in outcomes), benchmark=benchmark).score

    assert score == (expected and pytest.approx(expected))
    assert (reason is None) == scored


@pytest.mark.parametrize(
    ("trials", "reason", "has_succeeded"),
    [
        ((1, FAILED, 3, FAILED, 5), "trials 2, 4 failed", False),
        ((1, 2), "at least 3 trials", True),
        ((1, FAILED), "at least 3 trials", False),
        ((UNTIMED,) * 3, "only 0 of 3 trials logged", True),
        ((1, 2, 3, 4, Trial(State.RUNNING)), "has not ended", False),
        ((1, 2, 3, 4, Trial(State.STOPPED)), "was stopped", False),
    ],
)
def test_a_series_without_a_score_says_why(trials, reason, has_succeeded):
    assert series(*trials).score[0] is None
    assert reason in series(*trials).score[1]
    assert series(*trials).has_succeeded == has_succeeded


@given(st.integers(1, 200), st.binary().filter(lambda noise: b"\n" not in noise))
def test_a_run_is_timed_whatever_the_prefix_and_the_pieces(size, prefix):
    log = prefix + event("run_start", 1000) + b"noise\n" + prefix + event("run_stop", 3500, status="success")
    run = mllog.Run()
    for start in range(0, len(log), size):
        run.feed(log[start : start + size])
    assert (run.seconds, run.fault) == (2.5, "")


@pytest.mark.parametrize(
    ("log", "fault"),
    [
        (event("run_start", 1), "no run_stop"),
        (event("run_start", 1) + event("run_stop", 2, status="aborted"), "aborted"),
        (event("run_start", 2) + event("run_stop", 1), "earlier"),
    ],
)
def test_a_run_that_did_not_finish_is_at_fault(log, fault):
    run = mllog.Run()
    run.feed(log)
    assert fault in run.fault


VALUES = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3)


@given(st.text() | st.dictionaries(st.sampled_from(["key", "time_ms", "metadata"]), VALUES).map(json.dumps))
def test_no_line_breaks_the_parser(text):
    found = mllog.parse(f":::MLLOG {text}")
    assert found is None or isinstance(found.time_ms, float)


def test_mlperf_logging_reads_the_cache_event():
    (line,), failures = parse_generator([mllog.cache_clear(1.5)])
    assert (line.key, line.timestamp, line.value["value"], failures) == ("cache_clear", 1500, True, [])
