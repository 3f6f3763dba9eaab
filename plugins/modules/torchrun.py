#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: torchrun
short_description: Start a detached, supervised torchrun job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Checks every host of the play, and starts the job on all of them or on none. The first host is the master.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._job.gang
  - muster.train._options.torchrun
"""

EXAMPLES = r"""
- name: Train
  muster.train.torchrun:
    name: run1
    source: .
    command: train.py --lr 3e-4
    venv: ~/venv
  register: out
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
