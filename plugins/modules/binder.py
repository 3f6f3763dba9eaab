#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: binder
short_description: Deploy the script that binds a rank to its GPU
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Writes an executable script, and never replaces or removes a file that it did not write.
  - The role C(muster.train.binder) calls this module with the collection's own script.
extends_documentation_fragment:
  - muster.train._prepare
options:
  path:
    description: Where the script goes.
    type: str
    default: ~/.local/share/muster/binder.sh
  content:
    description: The script's text. Needed with O(state=present).
    type: str
"""

EXAMPLES = r"""
- name: Deploy the site's binder
  muster.train.binder:
    content: "{{ lookup('ansible.builtin.file', 'site-binder.sh', rstrip=false) }}"
"""

RETURN = r"""
status:
  description: V(ok) or V(changed).
  returned: success
  type: str
path:
  description: The script's full path.
  returned: success
  type: str
"""

from ..module_utils._job.defaults import DEFAULTS
from ..module_utils._prepare.binder import apply
from ..module_utils._prepare.module import STATE, run_step


def main() -> None:
    run_step(apply, path={"type": "str", "default": DEFAULTS["binder_path"]}, content={"type": "str"}, state=STATE)


if __name__ == "__main__":
    main()
