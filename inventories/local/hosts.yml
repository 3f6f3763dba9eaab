---
# Two nodes on this machine, with no SSH. Each gets half of its GPUs, and a single GPU serves both.
master:
  hosts:
    local1:
      job_gpus: "{{ _local_gpus[: (_local_gpus | length + 1) // 2] or 'none' }}"
workers:
  hosts:
    local2:
      job_gpus: "{{ _local_gpus[(_local_gpus | length + 1) // 2 :] or _local_gpus or 'none' }}"
all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    _local_gpus: "{{ lookup('ansible.builtin.pipe', _local_ask) | regex_findall('(?m)^(?:[0-9]+|(?:GPU|MIG)-.+)$') }}"
    _local_ask: >-
      echo ${CUDA_VISIBLE_DEVICES-$(nvidia-smi --query-gpu=index --format=csv,noheader 2>/dev/null)} | tr ', ' '\n\n'
    # NCCL refuses two ranks on one GPU, unless it takes them for two machines.
    job_cluster_env: "{{ {'NCCL_HOSTID': inventory_hostname} if _local_gpus | length == 1 else '' }}"
