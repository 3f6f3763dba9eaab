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

    WHOLE = r"""
options: {}
notes:
  - The task acts on all the play's hosts at once, each with its own variables, options, C(become) and C(environment).
    Every host gets the same result. It works with any number of forks, under C(run_once) and as a handler.
"""

    GANG = r"""
options: {}
notes:
  - It returns once every rank has started, and fails with the host and the cause if the job does not start. A job that
    runs, or has succeeded, with these settings is left as it is.
  - A play for the group C(master) may be followed by a play for the group C(workers), which gives the verdict.
  - In check mode it shows each node's command and environment.
"""
