---
- name: Show who holds the GPUs
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Show who holds the GPUs
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: nodes
        rolespec_validate: false
