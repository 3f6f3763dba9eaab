#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: preflight_probe
short_description: Take a host's part in the tests between nodes
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - No step waits for another host's task, so the tests work with any number of forks.
  - What a test finds does not fail this task. M(muster.train.preflight_result) judges it.
  - In check mode the all-reduce is not started.
extends_documentation_fragment:
  - muster.train._job
options:
  do:
    description: The step.
    type: str
    required: true
    choices:
      connect: Call every other node's listener.
      stop_listening: End this node's listener.
      start_all_reduce: Start this node's ranks in the background.
      await_all_reduce: Wait for them, and collect their times.
  after:
    description: This host's results of M(muster.train.node_info), M(muster.train.preflight_plan) and earlier steps.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: Connect every pair
  muster.train.preflight_probe:
    do: connect
    after: ["{{ plan }}"]
  register: reached
"""

RETURN = r"""
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
