#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _node_ping
short_description: Tell whether a node can be reached, for this collection's roles alone
version_added: 0.2.0
author: The muster.train contributors (!UNKNOWN)
description:
  - The first step of a launch with C(job_nodes). It may change in any release.
options: {}
"""

EXAMPLES = r"""
- name: Ask every node
  muster.train._node_ping:
"""
