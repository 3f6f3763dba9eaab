"""YAML that is too deep or too large is refused, as text and after Ansible has loaded it."""

import pytest
import yaml

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._variables.extent import require_bounded_text
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def multiplied(first, levels):
    return f"[&a0 {first}, " + "".join(f"&a{n + 1} [{f'*a{n}, ' * 9}], " for n in range(levels)) + "]"


PAST_THE_LIMITS = {
    "deep": "[" * 60 + "]" * 60,
    "aliases": multiplied("x", 12),
    "aliases of a long text": multiplied("x" * 100_000, 3),
    "an alias of itself": "&a [*a]",
}


@pytest.mark.parametrize("text", PAST_THE_LIMITS.values(), ids=PAST_THE_LIMITS)
def test_it_is_refused_as_a_file_a_variable_and_a_sweeps_text(text):
    with pytest.raises(ValueError, match="at most"):
        require_bounded_text(text)
    for name, value in (("job_command", yaml.safe_load(text)), ("job_sweep", text)):
        with pytest.raises(Refusal, match=r"It must be (nested )?at most"):
            Variables({name: value}).read(name)


def test_ordinary_aliases_and_a_sweep_of_the_most_runs_pass():
    text = f"- &first {{lr: 0, {', '.join(f'name{n}: x' for n in range(20))}}}\n"
    text += "".join(f"- {{<<: *first, lr: {n}}}\n" for n in range(1, 2000))
    require_bounded_text(text)
    assert len(Variables({"job_sweep": yaml.safe_load(text)}).read("job_sweep")) == 2000
