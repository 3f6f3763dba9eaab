#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: python_env
short_description: Build a venv from requirements
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Builds afresh when the requirements, pip's arguments, the Python or the installed packages have changed. If the
    build fails, the earlier venv stays.
  - Never replaces or removes a folder that it did not build, or a venv that a process on the node is using.
extends_documentation_fragment:
  - muster.train._prepare
options:
  path:
    description: The venv.
    type: str
    default: ~/.local/share/muster/venv
  requirements:
    description: The text of a requirements file. Needed with O(state=present).
    type: str
  python:
    description: The interpreter that makes the venv.
    type: str
    default: python3
  pip_args:
    description: More arguments for C(pip install), split as a shell would. A list's items are not split.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Build a venv from wheels on the node
  muster.train.python_env:
    requirements: torch==2.13.0
    pip_args: --no-index --find-links /srv/wheels
"""

RETURN = r"""
status:
  description: V(ok) or V(changed).
  returned: success
  type: str
path:
  description: The venv's full path.
  returned: success
  type: str
digest:
  description: Identifies the requirements and pip's arguments.
  returned: when the venv is there
  type: str
contents:
  description: The Python and each package, as C(NAME-VERSION).
  returned: when the venv is there
  type: list
  elements: str
"""

from ..module_utils._prepare.module import STATE, run_step
from ..module_utils._prepare.python_env import apply


def main() -> None:
    run_step(
        apply,
        path={"type": "str", "default": "~/.local/share/muster/venv"},
        requirements={"type": "str"},
        python={"type": "str", "default": "python3"},
        pip_args={"type": "str", "default": ""},
        state=STATE,
    )


if __name__ == "__main__":
    main()
