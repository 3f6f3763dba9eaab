---
- name: Refuse a script that is not there
  ansible.builtin.fail:
    msg: The controller has no file {{ _binder_file }}. Correct binder_source.
  when: _binder_file is not file

- name: Set up the binder
  muster.train.binder:
    state: "{{ binder_state or prepare_state | default(omit, true) }}"
    path: "{{ binder_path | default(omit, true) }}"
    content: "{{ lookup('ansible.builtin.file', _binder_file, rstrip=false) }}"
  register: binder_result
