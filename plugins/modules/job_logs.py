#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_logs
short_description: Read or fetch a job's logs
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reads the last C(logs_lines) lines of the node's log, narrowed by the variables C(logs_host), C(logs_rank) and
    C(logs_attempt). With C(logs_dest) it fetches the whole files into C(DEST/JOB/HOST/attempt-N/).
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
"""

EXAMPLES = r"""
- name: Read the end of rank 0's log
  muster.train.job_logs:
    name: run1
  vars:
    logs_rank: 0
  register: log
"""

RETURN = r"""
lines:
  description: The end of the log.
  returned: success
  type: list
  elements: str
files:
  description: The fetched files.
  returned: success
  type: list
  elements: str
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
