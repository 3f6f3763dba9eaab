"""Documentation that the modules of the `prepare` playbook share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  state:
    description: V(absent) undoes what this module did, and nothing else.
    type: str
    choices: [present, absent]
    default: present
attributes:
  check_mode:
    description: Can predict its changes without making them.
    support: full
  diff_mode:
    description: Can show what it changes as a diff.
    support: none
"""

    ROOT = r"""
options:
  escalate:
    description:
      - Whether the caller will repeat the task with C(become) if a change turns out to need root. The module then
        changes nothing and returns the status V(needs_root).
      - V(auto) means yes where C(sudo) asks for no password.
    type: str
    default: "false"
  optional:
    description: Return the status V(skipped), and do not fail, where there is no way to root.
    type: bool
    default: false
"""
