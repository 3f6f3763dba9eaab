#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_fetch
short_description: Copy a job's output to the controller
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Merges the files of nodes that do not share the output folder, and resumes a copy that was cut short. If a file
    cannot be copied, it copies the others and then fails.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.fetch
"""

EXAMPLES = r"""
- name: Fetch the last checkpoint
  muster.train.job_fetch:
    name: run1
    path: checkpoint-500
    dest: results
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
files:
  description: The files that are whole on the controller.
  returned: when the job is known
  type: list
  elements: str
"""
