#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: job_result
short_description: Merge the hosts' answers into a job's result
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Shows the job for people, writes C(job_result_file), and sets the C(muster_job) statistic that AWX keeps as an
    artifact. Run it once; it contacts no node.
  - It does not fail when the job has failed, since Ansible drops the statistics of a failed task. Check RV(error)
    in the next task.
extends_documentation_fragment:
  - muster.train._job
options:
  registered:
    description: The names under which the play's hosts have registered the results of other modules, in order.
    type: list
    elements: str
    required: true
  expect:
    description: What the play was for. V(ended) needs every member confirmed; V(removable) also needs all of them
      reachable.
    type: str
    choices: [any, logs, started, succeeded, ended, removable]
    default: any
"""

EXAMPLES = r"""
- name: Show the result
  muster.train.job_result:
    registered: [followed]
    expect: succeeded
  run_once: true
  register: verdict

- name: Fail unless it succeeded
  ansible.builtin.fail:
    msg: "{{ verdict.error }}"
  when: verdict.error | length > 0
"""

RETURN = r"""
job:
  description: The result, with C(name), C(engine), C(state), C(attempt), C(nodes) and C(cause).
  returned: success
  type: dict
error:
  description: Why the job is not as O(expect) asks, or empty.
  returned: success
  type: str
"""
