---
# Put your own hosts here. A name is anything that ssh reaches; else add ansible_host, ansible_user or ansible_port.
master:
  hosts:
    node1:
workers:
  hosts:
    node2:
    node3:
    node4:
    node5:
# heal takes these in place of dead nodes.
spares:
  hosts: {}
# For the slurm and folds playbooks.
slurm_login:
  hosts: {}
