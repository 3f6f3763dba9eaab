"""The user's patterns, with the real matcher."""

from contextlib import closing

from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.patterns import Patterns

SETTINGS = Settings("job", progress_pattern=r"step \d+", fatal_patterns=(".*loss.*nan", "Ärger"))


def test_each_batch_has_its_own_findings():
    with closing(Patterns(SETTINGS)) as patterns:
        assert patterns.search(b"loading\nstep 1 loss 0.3\n") == (True, None, True)
        assert patterns.search(b"\xff\n") == (False, None, True)
        assert patterns.search("fine\nmit Ärger\n".encode()) == (False, "mit Ärger", True)


def test_a_line_that_would_take_hours_is_given_up_and_hides_no_other():
    endless = b"loss " * 60_000 + b"\n"
    with closing(Patterns(SETTINGS)) as patterns:
        assert patterns.search(endless + b"step 2\n") == (True, None, False)
        assert patterns.search(endless + b"loss is nan\n") == (False, "loss is nan", True)
        assert patterns.pids()
    assert patterns.pids() == []
