#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: shuffle_compare
short_description: Add a run of the shuffle benchmark to the comparison
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Makes a row from every rank's C(means:) line, and saves the rows so far in the job's record and output folder.
    Run it on the master, once the run has ended.
  - A run in which a rank printed no such line is recorded as failed.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.registered
options:
  transport:
    description: The run's transport.
    type: str
    choices: [auto, tcp, tcp_tuned]
    required: true
  earlier:
    description: RV(comparison) after the run before this one.
    type: list
    elements: dict
    default: []
  limits:
    description: The variable that holds each host's result of M(muster.train.tcp_tuning) from before the run.
    type: str
    required: true
  restored:
    description: Like O(limits), for the result from after the run, if the limits were to be restored.
    type: str
"""

EXAMPLES = r"""
- name: Compare
  muster.train.shuffle_compare:
    registered: [plan, ended]
    transport: tcp
    limits: tuning
  run_once: true
"""

RETURN = r"""
comparison:
  description: The rows so far.
  returned: success
  type: list
  elements: dict
succeeded:
  description: Whether this run has figures.
  returned: success
  type: bool
"""
