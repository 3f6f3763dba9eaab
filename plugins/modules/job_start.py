#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_start
short_description: Start a host's part of a job of any engine
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - As M(muster.train.torchrun), for whichever engine the plan names. A heal uses it.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.start
"""

EXAMPLES = r"""
- name: Check the nodes
  muster.train.job_check:
    engine: torchrun
  vars:
    job_name: run1
    job_source: .
    job_command: train.py --lr 3e-4
  register: checked

- name: Plan the launch
  muster.train.job_plan:
    registered: [checked]
  run_once: true
  register: plan

- name: Start the master
  muster.train.job_start:
    checked: "{{ checked }}"
    plan: "{{ plan }}"
  run_once: true
  register: master

- name: Start the workers
  muster.train.job_start:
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
