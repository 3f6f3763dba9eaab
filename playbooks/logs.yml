---
- name: Show a job's logs
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Show a job's logs
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: logs
        rolespec_validate: false
