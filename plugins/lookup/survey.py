# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: survey
short_description: An AWX survey for the variables of this collection's roles
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Makes a job template's C(survey_spec) from the documentation of the roles' variables.
  - No question has a default or takes an empty answer, so one that is left blank keeps the inventory's value.
options:
  _terms:
    description: Roles, as V(torchrun), or their entry points, as V(job.stop). A later one's description wins.
    type: list
    elements: str
    required: true
  ask:
    description: The variables to ask for, in order, with shell wildcards. A name that matches none is an error.
    type: list
    elements: str
    default: ["*"]
  omit:
    description: Variables that are not asked for although O(ask) matches them, with shell wildcards.
    type: list
    elements: str
    default: []
  required:
    description: Variables that need an answer.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Make a form with two questions
  awx.awx.job_template:
    name: Train
    project: muster
    playbook: playbooks/fsdp.yml
    survey_enabled: true
    survey_spec: "{{ lookup('muster.train.survey', 'torchrun', ask=['job_name', 'job_args'], required=['job_name']) }}"
"""

RETURN = r"""
_raw:
  description: One survey, with C(name), C(description) and C(spec).
  type: list
  elements: dict
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._job.model import Refusal
from ..plugin_utils._variables.awx_questions import questions, variables_of
from ..plugin_utils._variables.specs import entry_points


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        self.set_options(var_options=variables, direct=kwargs)  # type: ignore[no-untyped-call]
        ask, omit, required = map(self.get_option, ("ask", "omit", "required"))
        try:
            spec = questions(variables_of(terms, entry_points()), ask, omit, required)
        except Refusal as refusal:
            raise AnsibleError(str(refusal)) from None
        return [{"name": "", "description": "", "spec": spec}]
