---
- name: List what a job has written
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: List what a job has written
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: ls
        rolespec_validate: false
