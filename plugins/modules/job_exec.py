#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_exec
short_description: Run a command inside a job
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Runs a command on the job's nodes, in the job's folder, environment and container, and merges equal output. It fails
    unless the command succeeds on every node. Secrets are masked in the output.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.exec
"""

EXAMPLES = r"""
- name: Ask for the job's release of torch
  muster.train.job_exec:
    name: run1
    command: pip show torch
  register: out

- name: Require the same one on all nodes
  ansible.builtin.assert:
    that: out.job.exec | length == 1
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
    Its C(exec) has C(hosts), C(exit_code), C(stdout), C(stderr) and C(error) for each group of nodes that agree.
  returned: always
  type: dict
"""
