#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_ls
short_description: List what a job has written
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Lists one level of the job's output folder, and of what it wrote into its working folder, on all its nodes.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.ls
"""

EXAMPLES = r"""
- name: List the job's files
  muster.train.job_ls:
    name: run1
  register: out

- name: Require a model
  ansible.builtin.assert:
    that: "'model.safetensors' in out.files | map(attribute='name')"
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
files:
  description: Each has C(name), C(place), C(path), C(bytes), C(files), C(modified), C(hosts),
    C(checkpoint) and C(note).
  returned: when the job is known
  type: list
  elements: dict
"""
