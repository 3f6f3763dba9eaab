import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._variables.awx_questions import questions, variables_of
from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import entry_points

ENTRIES = entry_points()


def survey(*terms, ask=("*",), omit=(), required=()):
    return {each["variable"]: each for each in questions(variables_of(terms, ENTRIES), ask, omit, required)}


def test_questions_come_in_the_order_asked_and_once():
    asked = survey("torchrun", ask=["torchrun_args", "job_name", "torchrun_*"], omit=["*_id"])
    assert list(asked) == ["torchrun_args", "job_name", "torchrun_rendezvous"]


def test_a_question_has_the_form_that_its_value_needs():
    asked = survey("torchrun", "linger")
    assert asked["job_wait"]["choices"] == ["true", "false"]
    assert asked["linger_state"]["choices"] == ["present", "absent"]
    assert (asked["job_setup"]["type"], asked["job_lease"]["type"]) == ("textarea", "text")


def test_a_question_tells_its_default_and_does_not_have_it():
    question = survey("torchrun")["job_stop_grace"]
    assert question["question_description"] == "Seconds from TERM to KILL. Blank: the inventory's value, else 30."
    assert "default" not in question


def test_a_later_role_describes_a_variable_that_it_changes():
    assert survey("torchrun", "job.stop")["job_force"] == survey("job.stop")["job_force"]
    assert survey("torchrun")["job_force"] != survey("job.stop")["job_force"]


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        (["job.halt"], {}, "no role or entry point job.halt"),
        (["torchrun"], {"ask": ["job_nmae"]}, "job_nmae matches no variable"),
        (["torchrun"], {"omit": ["job_name"], "required": ["job_name"]}, "job_name is required, but not asked"),
    ],
)
def test_a_wrong_name_is_refused(terms, options, message):
    with pytest.raises(Refusal, match=message):
        survey(*terms, **options)
