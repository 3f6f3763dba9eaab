import pytest

from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, Outcome, StepError
from ansible_collections.muster.train.plugins.module_utils._prepare.module import result_of


def roots_step(machine, _params):
    machine.require_root("Tuning", {"fact": 1})
    return Outcome(True, "Tuned.")


@pytest.mark.parametrize(
    ("escalate", "sudo", "status"),
    [
        ("auto", "true", "needs_root"),
        ("", "true", "needs_root"),
        ("auto", "false", "skipped"),
        ("true", "false", "needs_root"),
        ("no", "true", "skipped"),
    ],
)
def test_root_is_sought_as_prepare_become_says(stand_in, escalate, sudo, status):
    stand_in("sudo", sudo)
    result = result_of(roots_step, Machine(uid=1000), {"escalate": escalate, "optional": True})
    assert (result["status"], result["changed"], result["fact"]) == (status, False, 1)


def test_a_required_step_fails_without_root():
    with pytest.raises(StepError, match="Tuning needs root"):
        result_of(roots_step, Machine(uid=1000), {"escalate": False, "optional": False})


def test_a_misspelt_prepare_become_is_an_error():
    with pytest.raises(StepError, match="Use auto, true or false"):
        result_of(roots_step, Machine(uid=0), {"escalate": "ture"})
