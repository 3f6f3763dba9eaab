---
- name: Submit the unfinished folds
  ansible.builtin.import_tasks: main.yml
  vars:
    _sbatch_folds: true
