---
- name: Refuse requirements that are not there
  ansible.builtin.fail:
    msg: The controller has no file {{ _python_env_file }}. Correct python_env_requirements.
  when: _python_env_file is truthy and _python_env_file is not file

- name: Set up the venv
  muster.train.python_env:
    state: "{{ python_env_state or prepare_state | default(omit, true) }}"
    path: "{{ python_env_path | default(omit, true) }}"
    python: "{{ python_env_python | default(omit, true) }}"
    pip_args: "{{ python_env_pip_args | default(omit, true) }}"
    requirements: "{{ lookup('ansible.builtin.file', _python_env_file) if _python_env_file else omit }}"
  register: python_env_result

- name: Compare it with that of the first node with these requirements
  ansible.builtin.assert:
    that: python_env_result.contents == _python_env_theirs
    fail_msg: >-
      {{ inventory_hostname }} has {{ python_env_result.contents | difference(_python_env_theirs) }} where
      {{ _python_env_peer }} has {{ _python_env_theirs | difference(python_env_result.contents) }}.
      Pin these in python_env_requirements, or set python_env_python.
    quiet: true
  vars:
    _python_env_peer: >-
      {{ ansible_play_batch | map('extract', hostvars) | selectattr('python_env_result.digest', 'defined')
         | selectattr('python_env_result.digest', 'eq', python_env_result.digest)
         | map(attribute='inventory_hostname') | first }}
    _python_env_theirs: "{{ hostvars[_python_env_peer].python_env_result.contents }}"
  when: python_env_result.digest is defined
