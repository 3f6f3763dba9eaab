---
- name: Wait for a job's end
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Wait for a job's end
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: wait
        rolespec_validate: false
