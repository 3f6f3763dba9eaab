---
# Needs the awx.awx collection, and CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment.
# See docs/guides/awx.md.
- name: Load muster.train into AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - defaults.yml
    - templates.yml
  vars:
    ansible_pipelining: true
  tasks:
    # The modules' own default is this machine, which nobody means.
    - name: Check the settings
      ansible.builtin.assert:
        that: item.holds
        fail_msg: "{{ item.remedy }}"
        quiet: true
      loop:
        - holds: "{{ lookup('ansible.builtin.env', 'CONTROLLER_HOST') is truthy }}"
          remedy: Put AWX's address in the environment variable CONTROLLER_HOST.
        - holds: "{{ awx_project_url is truthy }}"
          remedy: Set awx_project_url to the git URL from which AWX can clone this repository.
        - holds: "{{ awx_machine_credential is truthy }}"
          remedy: Set awx_machine_credential to the name of the AWX credential that logs in to the nodes.
        - holds: "{{ awx_workflows is not string and awx_workflows is subset(['fsdp', 'mpirun']) }}"
          remedy: awx_workflows must be a list with fsdp, mpirun, both or neither.
        - holds: "{{ awx_job_credentials is not string }}"
          remedy: awx_job_credentials must be a list of names.
        - holds: "{{ awx_heal_jobs is mapping and awx_heal_minutes | int > 0 }}"
          remedy: awx_heal_jobs must map job names to true or false, and awx_heal_minutes must be 1 or more.
      loop_control:
        label: setting

    # Included, so that tools which check this collection do not need awx.awx.
    - name: Load it
      ansible.builtin.include_tasks: tasks/load.yml
