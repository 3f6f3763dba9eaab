#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_wait
short_description: Wait until a job has started or ended
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Returns once every rank of the gang has started, or once nothing of the job is left on this node. It does not
    judge the job; M(muster.train.job_result) does.
  - The C(wait_timeout) variable limits the wait. Interrupting it harms no job.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.job
options:
  until:
    description: What to wait for. A job that has ended also ends the wait for V(started).
    type: str
    choices: [started, ended]
    default: ended
  follow:
    description: Wait on the job's master alone, and show its output while waiting for the end.
    type: bool
    default: false
  deadline:
    description: The RV(deadline) of an earlier wait, so that two share one C(wait_timeout).
    type: float
    default: 0
"""

EXAMPLES = r"""
- name: Follow the job to its end
  muster.train.job_wait:
    name: run1
    follow: true
  register: followed
"""

RETURN = r"""
running:
  description: Whether the job is still there on this node.
  returned: success
  type: bool
deadline:
  description: When the wait would have timed out, in seconds since 1970, or 0.
  returned: success
  type: float
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
