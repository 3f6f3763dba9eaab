#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_check
short_description: Check a node for a launch, and ship the source
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads and validates the host's C(job_) variables and those of the engine, sends C(job_source) beside the snapshot
    in use, runs C(job_setup), and looks for whatever would keep the job from starting.
  - What is wrong with the node does not fail this task, since it does not matter for a job that already runs.
    M(muster.train.job_plan) judges it.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
  - muster.train._job.node
"""

EXAMPLES = r"""
- name: Check the nodes
  muster.train.job_check:
    engine: torchrun
  register: checked
"""

RETURN = r"""
name:
  description: The job's name.
  returned: success
  type: str
procs:
  description: How many ranks this host would run.
  returned: success
  type: int
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
