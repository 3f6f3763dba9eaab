#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_info
short_description: Ask a node about a job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads the node's records and looks whether the job's processes are there.
  - Each node reports only what it knows, and the master knows most. Use M(muster.train.job_result) to get the state
    of the whole job from the answers of all hosts.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.info
options:
  list_all:
    description: Where no job is named, list the running ones and the O(limit) newest others.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Ask every node
  muster.train.job_info:
    name: run1
  register: seen
"""

RETURN = r"""
exists:
  description: Whether the node has a record of the job.
  returned: when a job is named
  type: bool
running:
  description: Whether the job's keeper is there.
  returned: when a job is named
  type: bool
state:
  description: The job's state as this node knows it, such as V(running) or V(succeeded). Null without a record.
  returned: when a job is named
  type: str
attempt:
  description: The number of the node's latest attempt, or V(0).
  returned: when a job is named
  type: int
job:
  description: The job as this node knows it, in the shape of the playbooks' result. Null without a record.
  returned: when a job is named
  type: dict
names:
  description: The node's jobs.
  returned: when no job is named
  type: list
  elements: str
"""
