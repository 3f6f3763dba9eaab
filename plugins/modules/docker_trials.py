#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_trials
short_description: Start a detached series of benchmark trials in a container on each host
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Each host runs its own trials in turn, and a failed trial ends no series.
  - The result has each host's C(trials), and its C(score) by MLPerf's rule.
extends_documentation_fragment:
  - muster.train._job
  - muster.train._job.whole
  - muster.train._job.gang
  - muster.train._options.docker_trials
"""

EXAMPLES = r"""
- name: Run the benchmark
  muster.train.docker_trials:
    name: ssd
    image: mlperf/single_stage_detector
    command: ./run_and_time.sh
    trials_config: ~/ssd/config_DGXA100_001x08x032.sh
"""

RETURN = r"""
job:
  description: The job's result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: always
  type: dict
started:
  description: False where the series already runs with these settings.
  returned: success
  type: bool
cause:
  description: What went wrong, with C(host), C(summary) and C(remedy).
  returned: failure
  type: dict
"""
