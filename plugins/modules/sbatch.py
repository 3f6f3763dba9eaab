#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sbatch
short_description: Submit a Slurm job that requeues itself
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Run it on one login node. It checks the job there, ships its source to the shared filesystem, writes a batch
    script and submits it. Nothing is installed on the compute nodes, and nothing stays running on the login node.
  - A job that waits, runs or has succeeded with these settings is not submitted again.
  - The job is described by the C(job_), C(sbatch_) and C(folds_) variables, which the C(muster.train.torchrun) and
    C(muster.train.sbatch) roles document.
options:
  folds:
    description: Submit one job for each unfinished fold of C(folds_list).
    type: bool
    default: false
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
"""

EXAMPLES = r"""
- name: Train on eight nodes for three days at a time
  muster.train.sbatch:
    name: run1
  vars:
    job_source: .
    job_command: train.py --lr 3e-4
    sbatch_nodes: 8
    sbatch_gpus_per_node: a100:8
    sbatch_time: 3-0
"""

RETURN = r"""
name:
  description: The job's name.
  returned: success
  type: str
submitted:
  description: The names of the jobs that were submitted, or would be in check mode.
  returned: success
  type: list
  elements: str
script:
  description: The batch script of the first of them.
  returned: success
  type: str
wait:
  description: The C(job_wait) variable as a boolean.
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
