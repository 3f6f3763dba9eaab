#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: shuffle_plan
short_description: Check the shuffle benchmark's variables, and list its runs
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Contacts no node. The role C(muster.train.shuffle_bench) starts with it, and documents the variables.
extends_documentation_fragment:
  - muster.train._job
"""

EXAMPLES = r"""
- name: Choose the runs
  muster.train.shuffle_plan:
  run_once: true
  register: runs
"""

RETURN = r"""
name:
  description: The job's name.
  returned: success
  type: str
transports:
  description: One for each run, in order.
  returned: success
  type: list
  elements: str
binder:
  description: Whether the ranks run under the binder.
  returned: success
  type: bool
"""
