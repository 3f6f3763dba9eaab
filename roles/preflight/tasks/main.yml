---
# No task waits for another host's, so any number of forks will do. The verdict at the end fails the play once.
- name: Look at the nodes
  muster.train.node_info:
    listen: true
  register: _preflight_inspected
  failed_when: false

- name: Choose the job's network
  muster.train.preflight_plan:
    registered: [_preflight_inspected]
  run_once: true
  register: _preflight_plan
  failed_when: false

- name: Connect every pair
  muster.train.preflight_probe:
    do: connect
    after: ["{{ _preflight_plan }}"]
  register: _preflight_reached
  failed_when: false

- name: Stop listening
  muster.train.preflight_probe:
    do: stop_listening
    after: ["{{ _preflight_inspected }}"]
  register: _preflight_listened
  failed_when: false

- name: Run the all-reduce
  when: inventory_hostname in _preflight_plan.all_reduce | default([])
  block:
    - name: Start the all-reduce
      muster.train.preflight_probe:
        do: start_all_reduce
        after: ["{{ _preflight_inspected }}", "{{ _preflight_plan }}"]
      register: _preflight_started
      failed_when: false

    - name: Wait for the all-reduce
      muster.train.preflight_probe:
        do: await_all_reduce
        after: ["{{ _preflight_inspected }}", "{{ _preflight_plan }}", "{{ _preflight_started }}"]
      register: _preflight_timed
      failed_when: false

- name: Compare the nodes
  muster.train.preflight_result:
    registered:
      - _preflight_inspected
      - _preflight_plan
      - _preflight_reached
      - _preflight_listened
      - _preflight_started
      - _preflight_timed
  run_once: true
  register: _preflight_verdict

- name: Keep the result as job_result
  ansible.builtin.set_fact:
    job_result: "{{ _preflight_verdict.job }}"  # noqa: var-naming[no-role-prefix]
  run_once: true

- name: Fail
  ansible.builtin.fail:
    msg: "{{ _preflight_verdict.error }}"
  run_once: true
  when: _preflight_verdict.error | length > 0
