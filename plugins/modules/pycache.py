#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pycache
short_description: Make or remove a private folder for Python bytecode
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Refuses a link, and a folder that someone else owns or can write to.
  - O(state=absent) refuses a folder that holds anything but bytecode.
extends_documentation_fragment:
  - muster.train._prepare
options:
  path:
    description: The folder, on a local disk. By default C(/var/tmp/muster-pycache-UID).
    type: str
"""

EXAMPLES = r"""
- name: Make the bytecode folder on scratch
  muster.train.pycache:
    path: /scratch/ada/pycache
"""

RETURN = r"""
status:
  description: V(ok) or V(changed).
  returned: success
  type: str
path:
  description: The folder's full path.
  returned: success
  type: str
"""

from ..module_utils._prepare.module import STATE, run_step
from ..module_utils._prepare.pycache import apply


def main() -> None:
    run_step(apply, path={"type": "str"}, state=STATE)


if __name__ == "__main__":
    main()
