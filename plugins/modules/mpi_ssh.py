#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: mpi_ssh
short_description: Let the master of one MPI job log in to its workers
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - For an C(mpirun) that is started by hand. M(muster.train.mpirun) does the same by itself.
  - The play's first host makes a key, whose private half stays there. The others admit it from that host's address
    alone, with no terminal or forwarding, until it expires. The user's own keys are untouched.
  - The role C(muster.train.mpi_ssh) runs both steps, and documents the variables.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.name
options:
  state:
    description:
      - V(collected) reads the node's addresses and its running sshd's host keys, and makes the master's key.
      - V(present) then lets the master and the workers know each other.
      - V(absent) removes the key and all that goes with it.
    type: str
    choices: [collected, present, absent]
    default: present
  registered:
    description: With O(state=present), the name under which the hosts registered O(state=collected).
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Collect the host keys
  muster.train.mpi_ssh:
    state: collected
  register: collected

- name: Admit the master
  muster.train.mpi_ssh:
    registered: [collected]
"""

RETURN = r"""
agent:
  description: The value for Open MPI's C(plm_rsh_agent) on the master.
  returned: when O(state=present)
  type: str
addresses:
  description: The address of each host of the play, in order. The agent knows the workers by these.
  returned: when O(state=present)
  type: list
  elements: str
"""
