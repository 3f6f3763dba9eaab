#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: efa_nv_peermem
short_description: Load a GPU peer-memory kernel module, now and at boot
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Without this module, UCX copies GPU buffers through host memory and does not say so.
  - A node with no RDMA device is skipped. A node that has one but lacks the module is an error.
  - O(state=absent) unloads the module only if it was loaded from here.
extends_documentation_fragment:
  - muster.train._prepare
  - muster.train._prepare.root
options:
  name:
    description: The kernel module. V(efa_nv_peermem) needs an EFA device; any other name needs any RDMA device.
    type: str
    default: efa_nv_peermem
"""

EXAMPLES = r"""
- name: Let InfiniBand adapters reach GPU memory
  muster.train.efa_nv_peermem:
    name: nvidia_peermem
  become: true
"""

RETURN = r"""
status:
  description: V(ok), V(changed), V(skipped) or V(needs_root). The message gives the reason.
  returned: success
  type: str
"""

from ..module_utils._prepare.module import ESCALATE, OPTIONAL, STATE, run_step
from ..module_utils._prepare.peermem import apply


def main() -> None:
    run_step(
        apply, name={"type": "str", "default": "efa_nv_peermem"}, state=STATE, escalate=ESCALATE, optional=OPTIONAL
    )


if __name__ == "__main__":
    main()
