"""Properties of the search for the fatal error, on tracebacks that Python itself has formatted."""

import traceback

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.diagnosis import (
    diagnose,
    diagnose_halted,
    diagnose_silent,
)

HEADER = "Traceback (most recent call last):"
WORDS = st.lists(st.sampled_from(["shard", "17", "é", "a.b", "x=1", "(3, 4)", "[0]", "50%"]), min_size=1, max_size=5)
ERRORS = st.builds(
    lambda name, words: type(name, (Exception,), {"__module__": "__main__"})(" ".join(words)),
    st.sampled_from(["ShapeError", "Broken", "_Private", "Größe", "Ölstand"]),
    WORDS,
)
CHATTER = st.lists(st.sampled_from(["step 3 loss 0.5", "", "saving", "  indented", "epoch 2: 50%|##  |"]), max_size=8)
PREFIXES = st.sampled_from(["", "[rank3]: ", "[default0]:[rank0]: ", "node-1: ", "2026-01-02 03:04:05,678 | ", "0: "])
PIECES = [
    HEADER, f"{HEADER} (RANK 1)", f"[rank0]: {HEADER}", f"(x {HEADER}", '  File "a.py", line 1, in <module>', "",
    '  File "a.py", line 1, in _exitfunc', "ValueError: x", "KeyboardInterrupt", "ChildFailedError:", "Last error:",
    "During handling of the above exception, another exception occurred:", "Exception ignored in: <f>", "  what():  y",
    "The above exception was the direct cause of the following exception:", "Exception in thread T:", "usage: a",
    "RuntimeError: Connection closed by peer", "RuntimeError: NCCL error in: (", "\x1b[31m", "\r", "[rank1]:",
]  # fmt: skip


def printed(*chain, explicit=False):
    """What Python prints for the last of these errors, each raised while the one before it was handled."""

    def fail(*earlier, last):
        try:
            if earlier:
                fail(*earlier[:-1], last=earlier[-1])
        except Exception as error:
            if explicit:
                raise last from error
            raise last  # noqa: B904
        raise last

    try:
        fail(*chain[:-1], last=chain[-1])
    except Exception as error:  # noqa: BLE001
        return "".join(traceback.format_exception(error)).splitlines()


def summary_of(lines):
    return diagnose("rank 0", 1, "\n".join(lines))[0].summary


def naming(error):
    return f"rank 0 exited with 1: {type(error).__name__}: {error}"


@given(CHATTER, st.lists(ERRORS, min_size=1, max_size=3), st.booleans(), CHATTER, PREFIXES)
def test_the_last_of_a_chain_of_unknown_errors_is_named_under_any_prefix(before, chain, explicit, after, prefix):
    lines = [prefix + line for line in printed(*chain, explicit=explicit)]
    assert summary_of([*before, *lines, *after]) == naming(chain[-1])


@given(ERRORS, CHATTER, ERRORS, ERRORS)
def test_a_handled_error_before_and_a_destructors_after_change_nothing(handled, between, fatal, ignored):
    lines = [*printed(handled), *between, *printed(fatal), "Exception ignored in: <function __del__>"]
    assert summary_of([*lines, *printed(ignored)]) == naming(fatal)


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=12), max_size=25), st.sampled_from([1, 2, -6, -9]))
def test_any_output_gives_a_cause_of_one_short_line(lines, code):
    output = "\n".join(lines)
    causes = diagnose("rank 0", code, output)[0], diagnose_halted("rank 0", output), diagnose_silent("rank 0", output)
    for cause in filter(None, causes):
        assert cause.summary.startswith("rank 0 ")
        assert len(cause.summary.splitlines()) == 1
        assert "\x1b" not in cause.summary + cause.detail
