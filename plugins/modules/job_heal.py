#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_heal
short_description: Start a lost or failed job again
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Starts the job again with its recorded settings. Hosts of the C(spares) group take the place of members that are
    unreachable or faulty, so the play needs them too. To a job that heals itself, it offers repaired and new nodes.
  - It changes nothing if the job runs, has succeeded or was stopped, so it is safe on a schedule.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.heal
"""

EXAMPLES = r"""
- name: Heal the job
  muster.train.job_heal:
    name: run1
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
