#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_heal
short_description: Decide whether and where a job is started again
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Chooses hosts of the C(spares) group for members that are unreachable or keep causing failures, up to C(heal_max)
    times. Run it once; it contacts no node. The C(heal) tasks of the C(muster.train.job) role carry the decision out.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
"""

EXAMPLES = r"""
- name: Decide
  muster.train.job_heal:
    registered: [seen]
  run_once: true
  register: healing
"""

RETURN = r"""
wait:
  description: The C(job_wait) variable as a boolean.
  returned: when the job is known
  type: bool
hosts:
  description: >-
    The new members, the master first, and then the hosts that only stand by.
    Empty where there is nothing to heal.
  returned: success
  type: list
  elements: str
offered:
  description: The hosts to add to the standbys of a job that runs and heals itself.
  returned: success
  type: list
  elements: str
  version_added: 0.2.0
donor:
  description: The member to fetch the snapshot from, where a spare needs it.
  returned: success
  type: str
"""
