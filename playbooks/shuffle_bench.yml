---
- name: Compare transports with the shuffle benchmark
  hosts: "{{ query('muster.train.hosts', 'master', 'workers') }}"
  gather_facts: false
  tasks:
    - name: Measure
      ansible.builtin.import_role:
        name: muster.train.shuffle_bench
        rolespec_validate: false  # The role's first step checks more.
