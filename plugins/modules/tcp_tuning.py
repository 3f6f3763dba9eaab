#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tcp_tuning
short_description: Raise the socket buffer limits and set other sysctls, reversibly
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Sets all of the values or none, reads each back, and keeps the earlier ones in a record on the node.
  - Never lowers a limit. That is a key whose last part holds C(max) or C(backlog), or ends in C(mem) or
    C(mem_default).
  - With O(optional=true), a value that the kernel lacks or refuses is also a skip.
extends_documentation_fragment:
  - muster.train._prepare
  - muster.train._prepare.root
options:
  state:
    description:
      - V(absent) restores each earlier value, unless something else has changed it since.
      - V(query) only reads, and needs no root.
    choices: [present, absent, query]
  name:
    description: Names this set of changes. Sets of different names are undone separately.
    type: str
    default: default
  buffer_max:
    description: Bytes for C(net.core.rmem_max) and C(net.core.wmem_max).
    type: int
    default: 134217728
  sysctls:
    description: More keys, with their values.
    type: dict
    default: {}
  persist:
    description: Also apply the values at every boot. V(false) ends that, if an earlier run began it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Tune for one benchmark, where that is possible
  muster.train.tcp_tuning:
    name: bench
    sysctls:
      net.ipv4.tcp_slow_start_after_idle: 0
    optional: true
  become: true

- name: Bring the earlier values back
  muster.train.tcp_tuning:
    name: bench
    state: absent
  become: true
"""

RETURN = r"""
status:
  description: V(ok), V(changed), V(skipped) or V(needs_root). The message gives the reason.
  returned: success
  type: str
in_force:
  description: Each key's value as the kernel now gives it, or null where it cannot be read.
  returned: success
  type: dict
"""

from ..module_utils._prepare.module import ESCALATE, OPTIONAL, STATE, run_step
from ..module_utils._prepare.sysctls import apply


def main() -> None:
    run_step(
        apply,
        state={**STATE, "choices": ["present", "absent", "query"]},
        name={"type": "str", "default": "default"},
        buffer_max={"type": "int", "default": 134217728},
        sysctls={"type": "dict", "default": {}},
        persist={"type": "bool", "default": False},
        escalate=ESCALATE,
        optional=OPTIONAL,
    )


if __name__ == "__main__":
    main()
