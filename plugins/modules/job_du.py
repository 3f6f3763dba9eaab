#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_du
short_description: Show the disk use of each job and node
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Measures each job's output, logs and source, and what cleaned jobs have left. A shared folder counts once.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.du
"""

EXAMPLES = r"""
- name: Measure all jobs
  muster.train.job_du:
  register: out

- name: Require 100 GB on every disk that jobs use
  ansible.builtin.assert:
    that: out.nodes | map(attribute='disks') | flatten | map(attribute='free') | min > 100e9
"""

RETURN = r"""
jobs:
  description: Each has C(name), C(state), C(owner), C(ended_at), C(bytes), and the bytes in C(output), C(workdir),
    C(checkpoints), C(logs_and_source) and C(earlier). C(hosts) has the bytes that each host sees.
  returned: success
  type: list
  elements: dict
nodes:
  description: Each has C(host) and C(disks), with C(path), and the bytes that jobs have C(used), C(free) and C(size).
  returned: success
  type: list
  elements: dict
"""
