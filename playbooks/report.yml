---
- name: Write a job's report
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Write a job's report
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: report
        rolespec_validate: false
