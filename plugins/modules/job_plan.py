#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_plan
short_description: Plan a launch from the checks of all hosts
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Chooses addresses, ports, ranks and the attempt's number, and applies the rules for launching twice, with
    C(job_replace) and C(job_force). The play's first host is the master. Run it once; it contacts no node.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
"""

EXAMPLES = r"""
- name: Plan the launch
  muster.train.job_plan:
    registered: [checked]
  run_once: true
  register: plan
"""

RETURN = r"""
starts:
  description: False where the job already runs, or has succeeded, with these settings.
  returned: success
  type: bool
master:
  description: The host that starts first.
  returned: success
  type: str
hosts:
  description: All members, in the order of their ranks.
  returned: success
  type: list
  elements: str
wait:
  description: The value of C(job_wait).
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
