---
- name: Run a command inside a job
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Run a command inside a job
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: exec
        rolespec_validate: false
