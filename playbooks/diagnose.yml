---
- name: Name the rank that is hung or slow
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Name the rank that is hung or slow
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: diagnose
        rolespec_validate: false
