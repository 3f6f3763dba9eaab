#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mpirun
short_description: Start a host's part of a detached mpirun job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Claims the node for a planned launch and starts its keeper, which outlives the connection. Run it on the master,
    then on the workers. It does not wait for other nodes, so it works with any number of forks.
  - The master makes a key for this job, and each worker admits it from the master's address until the job ends.
  - The master runs Open MPI's C(mpirun) once every node has joined, and each node's keeper supervises its own ranks.
  - M(muster.train.job_wait) tells when all ranks have started.
  - In check mode it works out the exact command and environment, which M(muster.train.job_result) shows.
  - The C(muster.train.mpirun) role runs all these steps, and documents the variables.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.start
"""

EXAMPLES = r"""
- name: Check the nodes
  muster.train.job_check:
    engine: mpirun
  vars:
    job_name: run1
    job_source: .
    job_command: solver --steps 100
  register: checked

- name: Plan the launch
  muster.train.job_plan:
    registered: [checked]
  run_once: true
  register: plan

- name: Start the master
  muster.train.mpirun:
    checked: "{{ checked }}"
    plan: "{{ plan }}"
  run_once: true
  register: master

- name: Start the workers
  muster.train.mpirun:
    checked: "{{ checked }}"
    plan: "{{ plan }}"
    master: "{{ master }}"
  when: inventory_hostname != plan.master
"""

RETURN = r"""
started:
  description: False where the job already runs, or has succeeded, with these settings.
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
