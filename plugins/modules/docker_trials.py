#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_trials
short_description: Start a host's detached series of benchmark trials in a container
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Claims the node for a planned launch and starts its keeper, which runs the trials in turn in one container. Run it
    on the first host, then on the others. Each host runs its own series, and a failed trial ends none.
  - M(muster.train.job_result) gives each host's C(trials) and its C(score) by MLPerf's rule.
  - In check mode it works out the exact command and environment, which M(muster.train.job_result) shows.
  - The C(muster.train.trials) role runs all these steps, and documents the variables.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.start
"""

EXAMPLES = r"""
- name: Check the nodes
  muster.train.job_check:
    engine: trials
  vars:
    job_name: ssd
    job_image: mlperf/single_stage_detector
    job_command: ./run_and_time.sh
    trials_config: ~/ssd/config_DGXA100_001x08x032.sh
  register: checked

- name: Plan the launch
  muster.train.job_plan:
    registered: [checked]
  run_once: true
  register: plan

- name: Start the first host
  muster.train.docker_trials:
    checked: "{{ checked }}"
    plan: "{{ plan }}"
  run_once: true
  register: master

- name: Start the others
  muster.train.docker_trials:
    checked: "{{ checked }}"
    plan: "{{ plan }}"
    master: "{{ master }}"
  when: inventory_hostname != plan.master
"""

RETURN = r"""
started:
  description: False where the series already runs with these settings.
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
