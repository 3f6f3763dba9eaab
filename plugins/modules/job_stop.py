#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_stop
short_description: Stop a job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Records the stop, which outranks restarts and heals, and passes it to all members over the job's link. Ranks get
    TERM, then KILL after C(job_stop_grace). It returns once the job's processes on this node are gone, and signals no
    other process.
  - To stop another owner's job, set C(job_force).
extends_documentation_fragment:
  - muster.train._job
  - muster.train._options.job
"""

EXAMPLES = r"""
- name: Stop the job
  muster.train.job_stop:
    name: run1
"""

RETURN = r"""
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
