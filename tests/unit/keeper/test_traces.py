"""From a probe's messages to the shares of the time in which a rank works."""

from ansible_collections.muster.train.plugins.module_utils._keeper.health.traces import Trace


def message(collectives, *samples):
    usual = {"rank": 0, "ended": False, "stack": "", "where": "", "occupation": "", "cpu": 0, "oldest": None}
    usual |= {"finished": {}, "world": 2}
    flags = dict.fromkeys(("moved", "computed", "pending", "held"), False)
    return {**usual, **flags, "groups": {"0": (0, 2, collectives)}, "recorded": collectives, "work": "\n".join(samples)}


def after(messages):
    trace = Trace(messages[0], 0)
    for second, each in enumerate(messages):
        trace.add(each, second)
    return trace.sighting(len(messages) - 1, "R", "")


def steps(first, count):
    return [message(number, "forward", "") for number in range(first, first + count)]


def test_work_is_the_share_of_samples_in_which_no_collective_is_awaited():
    seen = after(steps(0, 50))

    assert (seen.work, seen.places) == ((0.5, 0.5, 0.5), {"forward": 0.5})


def test_the_time_of_a_hang_that_has_passed_is_not_taken_for_slow_work():
    seen = after([*steps(0, 50), *[message(49, "stuck", "stuck")] * 28, *steps(50, 25)])

    assert (seen.work, seen.places) == ((None, 0.5, 0.5), {"forward": 0.5})
