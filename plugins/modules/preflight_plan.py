#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: preflight_plan
short_description: Plan the tests between nodes
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - From every host's result of M(muster.train.node_info), chooses the network that a launch would, and the groups of
    the all-reduce if C(preflight_all_reduce) is set. Run it once.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
"""

EXAMPLES = r"""
- name: Choose the job's network
  muster.train.preflight_plan:
    registered: [inspection]
  run_once: true
  register: plan
"""

RETURN = r"""
all_reduce:
  description: The hosts that take part in the all-reduce.
  returned: success
  type: list
  elements: str
"""
