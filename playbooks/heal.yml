---
- name: Heal a job
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', 'slurm_login', always=true) }}"
  gather_facts: false
  tasks:
    - name: Heal a job
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: heal
        rolespec_validate: false
