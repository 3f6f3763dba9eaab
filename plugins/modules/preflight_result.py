#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: preflight_result
short_description: Compare the nodes, and name the odd one
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Prints the table and the findings, writes C(job_result_file) and sets the C(muster_job) artifact. Run it once.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
"""

EXAMPLES = r"""
- name: Compare the nodes
  muster.train.preflight_result:
    registered: [inspection, plan, reached, listened]
  run_once: true
  register: verdict
"""

RETURN = r"""
job:
  description: A job's result, with C(findings), C(all_reduce) and each node's C(checks).
  returned: success
  type: dict
error:
  description: The first problem, or nothing.
  returned: success
  type: str
"""
