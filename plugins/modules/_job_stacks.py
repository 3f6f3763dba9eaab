#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _job_stacks
short_description: Ask a node where a job's ranks are, for this collection's roles alone
version_added: 0.2.0
author: The muster.train contributors (!UNKNOWN)
description:
  - The first step of the entry point C(diagnose) of the role C(muster.train.job). It may change in any release.
options: {}
"""

EXAMPLES = r"""
- name: Ask every node
  muster.train._job_stacks:
"""
