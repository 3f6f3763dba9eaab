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
  - A task that fails returns C(cause), with the keys C(host), C(summary) and C(remedy).
  - A node that cannot be reached fails the task, and stays in the play. With C(failed_when=false) the play continues,
    and M(muster.train.job_result) gives one verdict at its end.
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

    NODE = r"""
options:
  default_name:
    description: The job's name where neither O(name) nor C(job_name) is set. By default the engine's.
    type: str
  engine:
    description: How ranks start. By default V(torchrun).
    type: str
    choices: [torchrun, mpirun, shuffle_bench, trials]
  heal:
    description: The result of M(muster.train.job_heal), whose settings then replace the variables.
    type: dict
"""

    START = r"""
options:
  checked:
    description: Only for a launch in separate steps. This host's result of M(muster.train.job_check).
    type: dict
  plan:
    description: Only for a launch in separate steps. The result of M(muster.train.job_plan).
    type: dict
  master:
    description: Only for a launch in separate steps. On a worker, the master's result of this module.
    type: dict
"""

    GANG = r"""
options: {}
notes:
  - Every host of the job runs the task. It returns once every rank has started, and fails with the host and the cause
    if the job does not start. A job that runs, or has succeeded, with these settings is left as it is.
  - With fewer forks than hosts, some hosts must return early to free a fork. Their RV(job) has no C(nodes), and is
    C(pending) for a new job. The last host always has the whole result.
  - A play for the group C(master) may be followed by a play for the group C(workers), which gives the verdict.
  - In check mode it shows each node's command and environment.
"""
