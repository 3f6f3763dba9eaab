#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_report
short_description: Write a job's report as one HTML file
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Has each node sum up its records and logs, and writes the page on the controller.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.report
"""

EXAMPLES = r"""
- name: Write the report
  muster.train.job_report:
    name: run1
    file: reports/run1.html
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
path:
  description: The report on the controller.
  returned: unless it went only to a node
  type: str
host:
  description: The host that has a copy in the job's output folder.
  returned: with O(to_node)
  type: str
host_path:
  description: That copy.
  returned: with O(to_node)
  type: str
"""
