#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_start
short_description: Bring a host into a launch, without waiting for the verdict
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - A step of the launch roles. Run it on the master, then on the workers with O(master). M(muster.train.job_wait) with
    O(muster.train.job_wait#module:launch) then hears what the nodes have decided.
  - With O(checked) and O(plan), it starts the host's part of a launch that M(muster.train.job_plan) has planned.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
  - muster.train._job.node
  - muster.train._job.start
"""

EXAMPLES = r"""
- name: Start the master
  muster.train.job_start:
  run_once: true
  register: master

- name: Start the workers
  muster.train.job_start:
    master: "{{ master }}"
  when: inventory_hostname in master.workers
  register: workers
"""

RETURN = r"""
started:
  description: False where the job already runs, or has succeeded, with these settings.
  returned: with O(plan)
  type: bool
name:
  description: The job's name.
  returned: without O(plan)
  type: str
workers:
  description: On the master, the job's other hosts.
  returned: without O(plan)
  type: list
  elements: str
wait:
  description: The C(job_wait) variable as a boolean.
  returned: without O(plan)
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
