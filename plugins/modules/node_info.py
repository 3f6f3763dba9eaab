#!/usr/bin/python
# Copyright: The muster.train contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: node_info
short_description: Gather what a node has to offer a job
version_added: 0.1.0
author: The muster.train contributors (!UNKNOWN)
description:
  - Reports versions, GPUs and their users, RDMA devices, limits, free space and addresses, as a job would meet them
    after C(job_setup), C(job_venv), C(job_env) and C(job_gpus). It does not import torch.
extends_documentation_fragment:
  - muster.train._job
"""

EXAMPLES = r"""
- name: Look at the node
  muster.train.node_info:
  register: seen

- name: Require eight idle GPUs
  ansible.builtin.assert:
    that: seen.node.gpus | length == 8 and not seen.node.gpu_users
"""

RETURN = r"""
node:
  description: The facts. A limit that is null is unlimited, and sizes are in bytes.
  returned: success
  type: dict
  contains:
    versions:
      description: Those of C(python), C(torch), C(cuda), C(nccl), C(driver), C(mpi) and C(kernel) that were found.
      type: dict
    gpus:
      description: The model of each GPU that the job would get.
      type: list
      elements: str
    gpu_users:
      description: The processes on those GPUs, with C(gpu), C(pid), C(user), C(program) and C(job).
      type: list
      elements: dict
    rdma:
      description: Each RDMA port, with C(device), C(kind), C(state) and C(rate).
      type: list
      elements: dict
    peer_memory:
      description: The GPU peer-memory module that is loaded, if any.
      type: str
    locked_memory:
      description: The hard limit.
      type: int
    open_files:
      description: The soft limit.
      type: int
    shared_memory_free:
      description: In C(/dev/shm).
      type: int
    disk_free:
      description: The least of the disks for the job's state, logs and output.
      type: int
    addresses:
      description: Each address that is up, with C(interface), C(ip) and C(prefix).
      type: list
      elements: dict
problems:
  description: Why C(setup), C(gpus) or C(disk) would stop a launch.
  returned: success
  type: dict
"""
