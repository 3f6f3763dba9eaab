---
- name: Set up the peer-memory module
  muster.train.efa_nv_peermem:
    <<: &arguments
      state: "{{ efa_nv_peermem_state or prepare_state | default(omit, true) }}"
      name: "{{ efa_nv_peermem_module | default(omit, true) }}"
      optional: true
    escalate: "{{ prepare_become | default('auto') }}"
  register: efa_nv_peermem_result

- name: Repeat as root
  when: efa_nv_peermem_result.status == 'needs_root'
  block:
    - name: Set up the peer-memory module as root
      muster.train.efa_nv_peermem: *arguments
      become: true
      register: _efa_nv_peermem_as_root

    - name: Keep that result
      ansible.builtin.set_fact:
        efa_nv_peermem_result: "{{ _efa_nv_peermem_as_root }}"

- name: Say why it was skipped
  ansible.builtin.debug:
    msg: "{{ efa_nv_peermem_result.msg }}"
  when: efa_nv_peermem_result.status == 'skipped'
