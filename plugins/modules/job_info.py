#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_info
short_description: Ask a node about a job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads the node's records and looks whether the job's processes are there. M(muster.train.job_result) merges the
    answers of all hosts into the job's state.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
options:
  list_all:
    description: Where no job is named, list the running ones and the C(status_limit) newest others.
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
names:
  description: The node's jobs.
  returned: when no job is named
  type: list
  elements: str
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
