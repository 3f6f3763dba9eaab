#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_clean
short_description: Remove an ended job from a node
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Removes records, logs and the shipped source. What the job wrote stays, unless O(output) is set, but a new job of
    the name does not find it. It refuses a job that runs on this node, and another owner's without C(job_force).
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.clean
options:
  keep_stop:
    description: Leave an empty file that marks the job as stopped. Use it while a member cannot be reached, so that
      the member's return cannot lead to a heal.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Remove the job
  muster.train.job_clean:
    name: run1
"""

RETURN = r"""
kept:
  description: The folders that still have the job's files, with commas between them.
  returned: success
  type: str
deleted:
  description: The folders of the job's files that O(output) has removed.
  returned: success
  type: list
  elements: str
"""
