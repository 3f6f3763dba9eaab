---
- name: Prepare the guest as the user with sudo
  ansible.builtin.import_playbook: muster.train.prepare
