from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._prepare import sysctls
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, NeedsRootError, StepError

RMEM, WMEM = "net.core.rmem_max", "net.core.wmem_max"
BOOT_FILE = "etc/sysctl.d/zz-muster-default.conf"


@pytest.fixture
def tune(top, put):
    put("proc/sys/net/core/rmem_max", "212992\n")
    put("proc/sys/net/core/wmem_max", "212992\n")

    def run(check=False, uid=0, **params):
        defaults = {"state": "present", "name": "default", "buffer_max": 1000000, "sysctls": {}}
        return sysctls.apply(Machine(check, uid, top), {**defaults, "persist": False, "optional": False, **params})

    return run


def in_force(tune):
    return tune(state="query", uid=1000).facts["in_force"]


def test_tuning_is_idempotent_and_undone_without_a_trace(tune, converge, files):
    before = files()
    assert converge(partial(tune, persist=True)).facts["in_force"] == {RMEM: "1000000", WMEM: "1000000"}
    assert files()[BOOT_FILE] == b"net.core.rmem_max = 1000000\nnet.core.wmem_max = 1000000\n"
    converge(partial(tune, state="absent"))
    assert files() == before


def test_a_higher_limit_stays_also_at_boot(tune, put, files):
    put("proc/sys/net/core/rmem_max", "5000000\n")
    assert tune(persist=True).facts["in_force"] == {RMEM: "5000000", WMEM: "1000000"}
    assert b"rmem_max = 5000000" in files()[BOOT_FILE]


@given(st.lists(st.tuples(st.integers(0, 2**40), st.integers(0, 2**40)), min_size=1, max_size=3))
def test_each_field_of_a_limit_becomes_the_higher_one(fields):
    wanted, current = (" ".join(map(str, side)) for side in zip(*fields, strict=True))
    assert sysctls.target("net.ipv4.tcp_rmem", wanted, current).split() == [str(max(pair)) for pair in fields]


def test_what_is_no_limit_may_be_lowered(tune, put):
    switch = put("proc/sys/net/ipv4/conf/eth0.100/rp_filter", "1\n")
    tune(sysctls={"net.ipv4.conf.eth0/100.rp_filter": False})
    assert switch.read_text() == "0\n"


def test_the_first_values_come_back_after_several_tunings(tune):
    tune()
    tune(buffer_max=2000000)
    assert tune(state="absent").facts["in_force"] == {RMEM: "212992", WMEM: "212992"}


def test_a_value_that_someone_else_has_set_since_stays(tune, put):
    tune()
    put("proc/sys/net/core/rmem_max", "777\n")
    assert tune(state="absent").facts["in_force"] == {RMEM: "777", WMEM: "212992"}


def test_a_named_set_is_undone_alone(tune):
    tune()
    tune(name="bench", buffer_max=2000000)
    assert tune(name="bench", state="absent").facts["in_force"] == {RMEM: "1000000", WMEM: "1000000"}


def test_tuning_for_now_ends_tuning_for_good(tune, files):
    tune(persist=True)
    assert tune().changed
    assert BOOT_FILE not in files()


def test_a_value_that_reads_back_otherwise_undoes_the_others(tune, files, monkeypatch):
    before, write_text = files(), Path.write_text

    def rounding(path, text):
        return write_text(path, "999424\n" if (path.name, text) == ("wmem_max", "1000000\n") else text)

    monkeypatch.setattr(Path, "write_text", rounding)
    with pytest.raises(StepError, match="wmem_max reads 999424 after 1000000 was set"):
        tune()
    assert files() == before


def test_a_run_that_was_cut_short_is_undone_by_a_later_one(tune, monkeypatch):
    write_text = Path.write_text

    def interrupted(path, text):
        write_text(path, text)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", interrupted)
        with pytest.raises(KeyboardInterrupt):
            tune()
    assert in_force(tune) == {RMEM: "1000000", WMEM: "212992"}
    assert tune(state="absent").facts["in_force"] == {RMEM: "212992", WMEM: "212992"}


def test_root_is_needed_only_for_a_change(tune):
    assert not tune(uid=1000, buffer_max=1).changed
    assert not tune(uid=1000, state="absent").changed
    with pytest.raises(NeedsRootError, match=RMEM):
        tune(uid=1000)


def test_an_optional_tuning_that_cannot_be_had_says_what_is_in_force(tune):
    outcome = tune(optional=True, sysctls={"net.core.none_such": 1})
    assert outcome.skipped
    assert outcome.facts["in_force"] == {RMEM: "212992", WMEM: "212992", "net.core.none_such": None}


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"name": "a/b"}, "tcp_tuning_name"),
        ({"buffer_max": -1}, "plain numbers"),
        ({"sysctls": {RMEM: "1 2"}}, "plain numbers"),
        ({"sysctls": {"net/core/somaxconn": 1}}, "with dots"),
        ({"sysctls": {"net.//.core": 1}}, "with dots"),
        ({"sysctls": {"net.core.somaxconn": None}}, "whole number or text"),
        ({"sysctls": {"net.core.somaxconn": ""}}, "whole number or text"),
        ({"sysctls": {"net.core.none_such": 1}}, "There is no net.core.none_such"),
    ],
)
def test_bad_input_changes_nothing(tune, files, params, error):
    before = files()
    with pytest.raises(StepError, match=error):
        tune(**params)
    assert files() == before
