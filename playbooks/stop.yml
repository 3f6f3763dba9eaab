---
- name: Stop a job
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Stop a job
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: stop
        rolespec_validate: false
