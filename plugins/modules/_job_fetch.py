#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _job_fetch
short_description: One step of fetching a job's output, for this collection's roles alone
version_added: 0.2.0
author: The muster.train contributors (!UNKNOWN)
description:
  - The steps of the entry point C(fetch) of the role C(muster.train.job). It may change in any release.
options:
  do:
    description: The step.
    type: str
    choices: [list, compare, copy]
    required: true
  registered:
    description: The names under which the play's hosts registered the earlier steps.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: List the output
  muster.train._job_fetch:
    do: list
"""
