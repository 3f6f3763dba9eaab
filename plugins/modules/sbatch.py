#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: sbatch
short_description: Submit a Slurm job that requeues itself
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - It acts on the play's first host, a login node. It checks the job there, ships its source to the shared
    filesystem, writes a batch script and submits it. Nothing is installed on the compute nodes, and nothing stays
    running on the login node.
  - A job that waits, runs or has succeeded with these settings is not submitted again.
  - An option that is left out takes its variable. The task follows the job to its end only for the option O(wait),
    and not for the variable.
options:
  folds:
    description: Submit one job for each unfinished fold of O(folds_list).
    type: bool
    default: false
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.sbatch
"""

EXAMPLES = r"""
- name: Train on eight nodes for three days at a time
  muster.train.sbatch:
    name: run1
    source: .
    command: train.py --lr 3e-4
    sbatch_nodes: 8
    sbatch_gpus_per_node: a100:8
    sbatch_time: 3-0
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: success
  type: dict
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
  description: O(wait) as a boolean.
  returned: success
  type: bool
"""
