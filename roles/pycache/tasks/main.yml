---
- name: Set up the bytecode folder
  muster.train.pycache:
    state: "{{ pycache_state or prepare_state | default(omit, true) }}"
    path: "{{ pycache_dir | default(omit, true) }}"
  register: pycache_result
