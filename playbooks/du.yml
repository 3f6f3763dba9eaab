---
- name: Show the disk use of jobs and nodes
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Show the disk use of jobs and nodes
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: du
        rolespec_validate: false
