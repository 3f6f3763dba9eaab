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
  - The role C(muster.train.mpi_ssh) documents the variables.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._options.job
options:
  state:
    description: V(absent) removes the key and all that goes with it.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Let the master log in to the workers
  muster.train.mpi_ssh:
    name: run1
  register: access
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
