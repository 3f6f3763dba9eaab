---
- name: Show a job's status
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Show a job's status
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: status
        rolespec_validate: false
