---
- name: Tune TCP
  muster.train.tcp_tuning:
    <<: &arguments
      state: "{{ tcp_tuning_state or prepare_state | default(omit, true) }}"
      name: "{{ tcp_tuning_name | default(omit, true) }}"
      buffer_max: "{{ tcp_tuning_buffer_max | default(omit, true) }}"
      sysctls: "{{ tcp_tuning_sysctls | default(omit, true) }}"
      persist: "{{ tcp_tuning_persist | default(omit, true) }}"
      optional: "{{ tcp_tuning_optional | default(omit, true) }}"
    escalate: "{{ prepare_become | default('auto') }}"
  register: tcp_tuning_result

- name: Repeat as root
  when: tcp_tuning_result.status == 'needs_root'
  block:
    - name: Tune TCP as root
      muster.train.tcp_tuning: *arguments
      become: true
      register: _tcp_tuning_as_root

    - name: Keep that result
      ansible.builtin.set_fact:
        tcp_tuning_result: "{{ _tcp_tuning_as_root }}"

- name: Say why it was skipped
  ansible.builtin.debug:
    msg: "{{ tcp_tuning_result.msg }}"
  when: tcp_tuning_result.status == 'skipped'
