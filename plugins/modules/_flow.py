#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _flow
short_description: Run a verb for this collection's roles
version_added: 0.3.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Runs a verb on the play's hosts, and returns its result and its error without failing. It may change in any release.
options:
  run:
    description: The verb.
    type: str
  engine:
    description: The engine of a launch.
    type: str
  default_name:
    description: The job's name where C(job_name) is not set. By default the engine's.
    type: str
  arguments:
    description: What the verb takes beside the variables.
    type: dict
  fail_with:
    description: Only fail, with this message. Unlike M(ansible.builtin.fail), it prints it once and quotes no YAML.
    type: str
"""

EXAMPLES = r"""
- name: Stop the job
  muster.train._flow:
    run: stop
  run_once: true
"""
