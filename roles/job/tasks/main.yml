---
- name: Show the job's status
  ansible.builtin.import_tasks: status.yml
