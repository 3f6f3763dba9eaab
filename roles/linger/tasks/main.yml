---
- name: Set lingering
  muster.train.linger:
    state: "{{ linger_state or prepare_state | default(omit, true) }}"
    user: "{{ linger_user | default(omit, true) }}"
    optional: true
    escalate: "{{ prepare_become | default('auto') }}"
  register: linger_result

- name: Repeat as root
  when: linger_result.status == 'needs_root'
  block:
    - name: Set lingering as root
      muster.train.linger:
        state: "{{ linger_state or prepare_state | default(omit, true) }}"
        user: "{{ linger_result.user }}"
        optional: true
      become: true
      register: _linger_as_root

    - name: Keep that result
      ansible.builtin.set_fact:
        linger_result: "{{ _linger_as_root }}"

- name: Say why it was skipped
  ansible.builtin.debug:
    msg: "{{ linger_result.msg }}"
  when: linger_result.status == 'skipped'
