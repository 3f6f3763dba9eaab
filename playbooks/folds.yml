---
- name: Submit a Slurm job for each fold
  hosts: "{{ query('muster.train.hosts', 'slurm_login')[:1] }}"
  gather_facts: false
  tasks:
    - name: Submit
      ansible.builtin.import_role:
        name: muster.train.sbatch
        tasks_from: folds
        rolespec_validate: false  # The role's first step checks more, and costs no task of its own.
