---
- name: Rerun a launch
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Rerun a launch
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: rerun
        rolespec_validate: false
