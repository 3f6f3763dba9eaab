# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  action:
    description: Has an action plugin, which sends the node its part of the work over the task's connection.
    support: full
  check_mode:
    description: Can run in check mode, and then changes nothing on the node.
    support: full
  diff_mode:
    description: Returns what has changed when in diff mode.
    support: none
notes:
  - A node needs Linux and Python 3.8 or later.
  - A node that cannot be reached fails the task instead of leaving the play. With C(failed_when=false) the play goes
    on, and M(muster.train.job_result) gives one verdict at its end.
"""

    NAME = r"""
options:
  name:
    description: The job's name. By default the variable C(job_name).
    type: raw
"""

    STATE_DIR = r"""
options:
  state_dir:
    description: Where the node keeps the job's records. By default the variable C(job_state_dir).
    type: raw
"""

    REGISTERED = r"""
options:
  registered:
    description: The names under which the play's hosts registered the earlier steps, in order.
    type: list
    elements: str
    required: true
"""

    START = r"""
options:
  checked:
    description: This host's result of M(muster.train.job_check).
    type: dict
    required: true
  plan:
    description: The result of M(muster.train.job_plan).
    type: dict
    required: true
  master:
    description: On a worker, the master's result of this module.
    type: dict
"""
