---
# A step that fails says why in its result, and the verdict at the end fails the play once.
- name: Check the nodes
  muster.train.job_check:
    engine: torchrun
    default_name: fsdp
  register: _job_checked  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Plan the launch
  muster.train.job_plan:
    registered: [_job_checked]
  run_once: true
  register: _job_plan  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Start the master
  muster.train.torchrun:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
  run_once: true
  when: _job_plan.starts | default(false)
  register: _job_master  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Start the workers
  muster.train.torchrun:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
    master: "{{ _job_master }}"
  when: _job_master.started | default(false) and inventory_hostname != _job_plan.master
  register: _job_workers  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: See the launch through
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _launched
    rolespec_validate: false
