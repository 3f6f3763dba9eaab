#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_digest
short_description: Sum up a node's records and logs of a job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads the node's logs once, in bounded memory, for the numbers that C(report_pattern) picks and for the lines at
    each failure. M(muster.train.job_report) makes the page from that.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
"""

EXAMPLES = r"""
- name: Sum up the job on every node
  muster.train.job_digest:
    name: run1
  register: digest
"""

RETURN = r"""
attempts:
  description: The attempts that this node took part in, the latest 200 at most.
  returned: success
  type: list
  elements: int
"""
