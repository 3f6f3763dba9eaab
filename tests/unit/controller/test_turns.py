"""In a one-task launch, hosts that wait for the verdict never keep another host from getting a fork."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._tasks.turns import take_turns


@given(st.integers(1, 12), st.integers(1, 14), st.booleans(), st.booleans())
def test_every_host_gets_a_fork_and_the_last_has_the_verdict(count, forks, in_loop, has_master):
    batch = [f"n{number}" for number in range(count)]
    turns = take_turns(batch[0] if has_master else "elsewhere", batch, forks, in_loop=in_loop, is_last_batch=True)
    staying = {turns.reporter, *turns.waiters}

    assert batch[-1] in staying
    assert all(len(staying & set(batch[:place])) < forks for place in range(count))
    assert forks < count or staying == set(batch)


def test_a_master_that_would_get_no_fork_is_refused():
    with pytest.raises(Refusal, match="Name it first"):
        take_turns("c", ["a", "b", "c"], 2, in_loop=False, is_last_batch=True)
