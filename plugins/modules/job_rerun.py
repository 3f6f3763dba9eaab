#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_rerun
short_description: Launch again what an earlier launch ran
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Launches the code, command and settings that the nodes have on record, on the same hosts. The play needs those.
  - It warns of the Python packages that have changed since. It is not idempotent, as each call is a new launch.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.rerun
"""

EXAMPLES = r"""
- name: Run the first launch again, under another name
  muster.train.job_rerun:
    name: run1
    launch: 1
    new_name: run1-again
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes), C(cause) and C(rerun).
  returned: always
  type: dict
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
