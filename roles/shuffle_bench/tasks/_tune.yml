---
# Whatever keeps a node's limits from being set is told in the run's row.
- name: Make the tuning {{ _shuffle_bench_tuning_state }}
  muster.train.tcp_tuning:
    <<: &arguments
      name: shuffle_bench
      state: "{{ _shuffle_bench_tuning_state }}"
      buffer_max: "{{ tcp_tuning_buffer_max | default(omit, true) }}"
      sysctls: "{{ tcp_tuning_sysctls | default(omit, true) }}"
      optional: true
    escalate: "{{ prepare_become | default('auto') }}"
  register: _shuffle_bench_tuning
  failed_when: false
  ignore_unreachable: true

- name: Repeat as root
  muster.train.tcp_tuning: *arguments
  become: true
  when: _shuffle_bench_tuning.status | default('') == 'needs_root'
  register: _shuffle_bench_as_root
  failed_when: false
  ignore_unreachable: true
