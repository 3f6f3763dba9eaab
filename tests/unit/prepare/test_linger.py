import pwd
from functools import partial

import pytest

from ansible_collections.muster.train.plugins.module_utils._prepare import linger
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, NeedsRootError, StepError

NOBODY = pwd.getpwnam("nobody").pw_uid
FLAG = "var/lib/systemd/linger/nobody"


@pytest.fixture
def keep(top, stand_in):
    (top / "run/systemd/seats").mkdir(parents=True)
    (top / FLAG).parent.mkdir(parents=True)
    stand_in("loginctl", f'if [ "$2" = enable-linger ]; then touch {FLAG}; else rm {FLAG}; fi')
    stand_in("pkcheck", "true")

    def run(check=False, uid=NOBODY, user="nobody", state="present"):
        return linger.apply(Machine(check, uid, top), {"user": user, "state": state})

    return run


@pytest.mark.parametrize(("doer", "undoer"), [(NOBODY, NOBODY), (0, 0), (NOBODY, 0)])
def test_lingering_is_turned_on_and_off_again(keep, converge, files, doer, undoer):
    converge(partial(keep, uid=doer))
    assert FLAG in files()
    converge(partial(keep, uid=undoer, state="absent"))
    assert not files()


def test_lingering_that_was_on_before_stays_on(keep, put, files):
    put(FLAG)
    assert not keep().changed
    assert not keep(state="absent").changed
    assert FLAG in files()


@pytest.mark.parametrize("check", [False, True])
def test_root_is_asked_for_where_polkit_refuses(keep, stand_in, check):
    stand_in("loginctl", "false")
    stand_in("pkcheck", "false")
    with pytest.raises(NeedsRootError) as raised:
        keep(check, user=None)
    assert raised.value.facts == {"user": "nobody"}


def test_a_node_without_logind_is_skipped(keep, top):
    (top / "run/systemd/seats").rmdir()
    assert keep().skipped


def test_an_unknown_user_is_an_error(keep):
    with pytest.raises(StepError, match=r"no user none-such\. Correct linger_user"):
        keep(user="none-such")
