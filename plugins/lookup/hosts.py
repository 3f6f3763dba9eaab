# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: hosts
short_description: The hosts of a job, for a play's C(hosts)
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Returns, in order and after C(--limit), the hosts of the C(job_hosts) variable, else those of the given groups.
  - Where the inventory has none of the groups C(master), C(workers), C(spares) and C(slurm_login), it returns all.
  - An absent group causes no warning. No host at all is an error, where Ansible would end green.
options:
  _terms:
    description: The groups to use.
    type: list
    elements: str
    required: true
  always:
    description: Use the groups in addition to C(job_hosts), as the playbooks that manage a job do.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Train
  hosts: "{{ query('muster.train.hosts', 'master', 'workers') }}"
  gather_facts: false
  roles:
    - muster.train.torchrun
"""

RETURN = r"""
_list:
  description: Inventory host names.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._job.model import Refusal
from ..module_utils._job.result import refused_result
from ..plugin_utils._ansible.command_line import is_syntax_check
from ..plugin_utils._ansible.plugin import templar_of
from ..plugin_utils._output.result_file import write_result
from ..plugin_utils._variables.hosts import job_hosts
from ..plugin_utils._variables.reader import Variables


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[str]:
        self.set_options(var_options=variables, direct=kwargs)  # type: ignore[no-untyped-call]
        if is_syntax_check():  # it needs no inventory
            return ["localhost"]
        given = Variables(variables, templar_of(self))
        always = self.get_option("always")  # type: ignore[no-untyped-call]
        try:
            return job_hosts(given, variables["groups"], terms, always=always)
        except Refusal as refusal:
            write_result(given, refused_result(given.get("job_name", str, ""), None, refusal.cause))
            raise AnsibleError(str(refusal)) from None
