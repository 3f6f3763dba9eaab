#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_logs
short_description: Read or fetch a job's logs
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads the end of the node's log, or fetches its logs whole. The variable C(logs_host) narrows it to some hosts.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.logs
"""

EXAMPLES = r"""
- name: Read the end of rank 0's log
  muster.train.job_logs:
    name: run1
    rank: 0
  register: log
"""

RETURN = r"""
lines:
  description: The end of the log.
  returned: success
  type: list
  elements: str
path:
  description: That log's path on the node. Empty if the node has no such log.
  returned: success
  type: str
attempt:
  description: The attempt that the log belongs to, or V(0).
  returned: success
  type: int
files:
  description: The fetched files, which are in C(DEST/JOB/HOST/attempt-N/) on the controller.
  returned: success
  type: list
  elements: str
"""
