#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: preflight
short_description: Check the nodes, and name the odd one
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Compares the play's hosts as a launch would meet them, connects every pair, and can run an all-reduce. It changes
    nothing, and fails with the first problem.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.preflight
"""

EXAMPLES = r"""
- name: Check the nodes
  muster.train.preflight:
    venv: ~/venv
    all_reduce: true
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
    It also has C(findings), C(all_reduce) and each node's C(checks).
  returned: always
  type: dict
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
