#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _job_fail
short_description: Fail with one line, for this collection's roles alone
version_added: 0.2.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Like M(ansible.builtin.fail), but prints the message once and quotes no YAML. It may change in any release.
options:
  msg:
    description: The message.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Fail
  muster.train._job_fail:
    msg: "{{ verdict.error }}"
"""
