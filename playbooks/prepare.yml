---
- name: Prepare the nodes
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares') }}"
  gather_facts: false
  roles:
    - role: muster.train.binder
      tags: binder
    - role: muster.train.pycache
      tags: pycache
    - role: muster.train.linger
      tags: linger
    - role: muster.train.efa_nv_peermem
      tags: efa_nv_peermem
    - role: muster.train.tcp_tuning
      tags: tcp_tuning
      when: >-
        tcp_tuning_enabled | default(false, true) | bool or tcp_tuning_state is truthy
        or prepare_state | default('') == 'absent'
    - role: muster.train.python_env
      tags: python_env
      when: python_env_requirements is truthy or python_env_state is truthy or prepare_state | default('') == 'absent'
  tasks:
    - name: Report
      ansible.builtin.debug:
        msg: "{{ _lines.splitlines() }}"
      vars:
        _requests:
          tcp_tuning: Set tcp_tuning_enabled=true to have it.
          python_env: Set python_env_requirements to have it.
        _lines: |
          {% for step in ['binder', 'pycache', 'linger', 'efa_nv_peermem', 'tcp_tuning', 'python_env'] %}
          {% set result = lookup('ansible.builtin.vars', step ~ '_result', default={}) %}
          {% set reason = result.msg | default(_requests[step]) | default('Left out by tags.') %}
          {{ '%-14s  %-7s  %s' | format(step, result.status | default('skipped'), reason) }}
          {% endfor %}
      tags: always
