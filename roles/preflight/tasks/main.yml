---
- name: Check the nodes
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _preflight
    rolespec_validate: false
