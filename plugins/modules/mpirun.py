#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: mpirun
short_description: Start a detached, supervised Open MPI job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Checks every host of the play, and runs C(mpirun) on the first once all have passed.
  - The master makes a key for this job, and each worker admits it from the master's address until the job ends.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._job.gang
  - muster.train._options.mpirun
"""

EXAMPLES = r"""
- name: Solve
  muster.train.mpirun:
    name: run1
    command: solver --steps 100
    procs_per_node: 8
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
started:
  description: False where the job already runs, or has succeeded, with these settings.
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
