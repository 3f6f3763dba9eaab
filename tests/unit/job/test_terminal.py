import pytest

from ansible_collections.muster.train.plugins.module_utils._job.codec import decode
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Refusal
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.diagnosis import diagnose


@pytest.mark.parametrize("text", ["\x1b[2Jbad", "\x1b]0;title\x07bad", "\x9b2Jbad", "good\rbad", "\x1b\x1b[0m[2Jbad"])
def test_no_cause_holds_a_control_character(text):
    recorded = decode(Cause, {"kind": "exit", "summary": text, "detail": text})
    for shown in (str(recorded), recorded.detail, str(Refusal(text, text))):
        assert shown.isprintable()
        assert "bad" in shown


def test_a_coloured_traceback_is_read_as_a_plain_one():
    output = "\x1b[31mTraceback (most recent call last):\x1b[0m\n  step()\n\x1b[1;35mKeyError\x1b[0m: 'lr'\n"
    cause, _weight = diagnose("rank 0", 1, output)
    assert (cause.reason, cause.summary) == ("exception", "rank 0 exited with 1: KeyError: 'lr'")
