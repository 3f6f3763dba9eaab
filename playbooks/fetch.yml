---
- name: Fetch a job's output
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Fetch a job's output
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: fetch
        rolespec_validate: false
