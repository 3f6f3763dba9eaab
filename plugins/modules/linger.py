#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: linger
short_description: Keep a user's jobs alive after logout under systemd
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Turns on systemd-logind's lingering, without root where polkit allows it. A node without logind is skipped.
  - O(state=absent) turns it off only if it was turned on from here.
extends_documentation_fragment:
  - muster.train._prepare
  - muster.train._prepare.root
options:
  user:
    description: Whose jobs to keep. By default, the user who runs the module.
    type: str
"""

EXAMPLES = r"""
- name: Keep ada's jobs after she logs out
  muster.train.linger:
    user: ada
  become: true
"""

RETURN = r"""
status:
  description: V(ok), V(changed), V(skipped) or V(needs_root). The message gives the reason.
  returned: success
  type: str
user:
  description: The user's name.
  returned: success
  type: str
"""

from ..module_utils._prepare.linger import apply
from ..module_utils._prepare.module import ESCALATE, OPTIONAL, STATE, run_step


def main() -> None:
    run_step(apply, user={"type": "str"}, state=STATE, escalate=ESCALATE, optional=OPTIONAL)


if __name__ == "__main__":
    main()
