#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_source
short_description: Fetch a job's snapshot for the spares of a heal
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Copies the shipped source from this member into the run's temporary folder on the controller, where
    M(muster.train.job_check) finds it.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
"""

EXAMPLES = r"""
- name: Fetch the snapshot
  muster.train.job_source:
    name: run1
  when: inventory_hostname == healing.donor
"""

RETURN = r"""
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
