from hypothesis import given
from hypothesis import strategies as st

from muster_train._folding import Batch, Line


def fold(printed):
    batch = Batch()
    for rank, text in printed:
        batch.add(Line("", "", text, ranks=[rank]))
    return [(sorted(line.ranks), line.text) for line in batch.in_order()]


def test_a_ranks_own_line_goes_before_the_shared_one_that_follows_it():
    printed = [(0, "own 0"), (0, "all"), (0, "all"), (1, "own 1"), (1, "all"), (1, "all"), (1, "last")]
    assert fold(printed) == [([0], "own 0"), ([1], "own 1"), ([0, 1], "all"), ([0, 1], "all"), ([1], "last")]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcd")), max_size=40))
def test_each_rank_keeps_all_its_lines_in_their_order(printed):
    folded = fold(printed)
    for rank in range(4):
        assert [text for ranks, text in folded if rank in ranks] == [text for own, text in printed if own == rank]
