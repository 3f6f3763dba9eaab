---
- name: Remove an ended job
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Remove an ended job
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: clean
        rolespec_validate: false
