#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_report
short_description: Write a job's report as one HTML file
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Makes the page from every host's result of M(muster.train.job_digest), and writes it to C(report_file) on the
    controller. Run it once.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
"""

EXAMPLES = r"""
- name: Write the report
  muster.train.job_report:
    registered: [digest]
  run_once: true
"""

RETURN = r"""
path:
  description: The report.
  returned: when some host knows the job
  type: str
host:
  description: The host that should get a copy. This module does not make it.
  returned: with C(report_to_node)
  type: str
host_path:
  description: Where that copy belongs, in the job's output folder.
  returned: with C(report_to_node)
  type: str
"""
