#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_diagnose
short_description: Name the rank that is hung or slow
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Shows the job's health, and where each rank is.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.job
"""

EXAMPLES = r"""
- name: Ask where the ranks are
  muster.train.job_diagnose:
    name: run1
  register: out

- name: Require a healthy job
  ansible.builtin.assert:
    that: out.job.health.verdict != 'hung'
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
    It also has C(health) and C(stacks).
  returned: always
  type: dict
"""
