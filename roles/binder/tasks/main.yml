---
- name: Set up the binder
  muster.train.binder:
    state: "{{ binder_state or prepare_state | default(omit, true) }}"
    path: "{{ binder_path | default(omit, true) }}"
    content: "{{ lookup('ansible.builtin.file', _binder_file, rstrip=false) }}"
  vars:
    _binder_file: "{{ binder_source | expanduser | realpath if binder_source else role_path ~ '/files/binder.sh' }}"
  register: binder_result
