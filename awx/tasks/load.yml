---
- name: Register the execution environment
  awx.awx.execution_environment:
    name: "{{ awx_prefix }}"
    organization: "{{ awx_organization }}"
    image: "{{ awx_image }}"
  when: awx_image is truthy

- name: Make the project
  awx.awx.project:
    name: "{{ awx_prefix }}"
    organization: "{{ awx_organization }}"
    scm_type: git
    scm_url: "{{ awx_project_url }}"
    scm_branch: "{{ awx_project_branch }}"
    credential: "{{ awx_project_credential or omit }}"
    default_environment: "{{ awx_prefix if awx_image else omit }}"
  register: _awx_project

# AWX refuses a template for a playbook that was not in the project at its last update.
- name: Update the project
  awx.awx.project_update:
    name: "{{ _awx_project.id }}"
  when: _awx_project is not changed and not ansible_check_mode

- name: Make the inventory
  awx.awx.inventory:
    name: "{{ awx_prefix }}"
    organization: "{{ awx_organization }}"
  register: _awx_inventory

- name: Make the inventory source
  awx.awx.inventory_source:
    name: "{{ awx_prefix }}"
    organization: "{{ awx_organization }}"
    inventory: "{{ awx_prefix }}"
    source: scm
    source_project: "{{ awx_inventory_project or awx_prefix }}"
    source_path: "{{ awx_inventory_path }}"
    overwrite: true
    overwrite_vars: true
    update_on_launch: true
    update_cache_timeout: 300

- name: Make the credential type
  awx.awx.credential_type:
    name: "{{ awx_prefix }} job secrets"
    description: Secret environment variables for a job's ranks
    kind: cloud
    inputs:
      fields:
        - id: variables
          type: string
          label: Variables
          help_text: NAME=value, one a line and quoted as in a shell, or a JSON object.
          secret: true
          multiline: true
      required: [variables]
    injectors:
      extra_vars:
        job_secret_env: !unsafe "{{ variables }}"

- name: Make the job templates
  awx.awx.job_template:
    name: "{{ awx_prefix }} {{ item.key }}"
    description: "{{ item.value.description }}"
    organization: "{{ awx_organization }}"
    project: "{{ awx_prefix }}"
    inventory: "{{ _awx_inventory.id | default(awx_prefix) }}"
    playbook: playbooks/{{ item.key }}.yml
    credentials: "{{ [awx_machine_credential] + (awx_job_credentials if 'starts' in item.value else []) }}"
    extra_vars: "{{ item.value.variables | default({}) }}"
    job_slice_count: 1  # Slices would each launch a part of the gang.
    allow_simultaneous: true  # Else one person's wait would hold up everybody's.
    ask_variables_on_launch: "{{ awx_prompt_for_variables }}"
    survey_enabled: true
    survey_spec: "{{ _awx_survey }}"
  vars:
    _awx_template: "{{ item.value }}"
  loop: "{{ _awx_templates | dict2items }}"
  loop_control:
    label: "{{ item.key }}"

- name: Make the template that fails a workflow
  awx.awx.job_template:
    name: "{{ awx_prefix }} failed"
    description: Fails a workflow, with the cause of the step before it
    organization: "{{ awx_organization }}"
    project: "{{ awx_prefix }}"
    inventory: "{{ _awx_inventory.id | default(awx_prefix) }}"
    playbook: awx/failed.yml
    allow_simultaneous: true

- name: Make the workflows
  awx.awx.workflow_job_template:
    name: "{{ awx_prefix }} {{ item }} workflow"
    description: Check the nodes, launch, wait, and report
    organization: "{{ awx_organization }}"
    allow_simultaneous: true
    ask_variables_on_launch: "{{ awx_prompt_for_variables }}"
    survey_enabled: true
    survey_spec: "{{ _awx_survey }}"
    workflow_nodes: "{{ lookup('ansible.builtin.template', playbook_dir ~ '/workflow.yml.j2') | from_yaml }}"
  vars:
    _awx_template: "{{ _awx_templates[item] }}"
  loop: "{{ awx_workflows }}"

- name: Schedule heal
  awx.awx.schedule:
    name: heal {{ item.key }}
    organization: "{{ awx_organization }}"
    unified_job_template: "{{ awx_prefix }} heal"
    rrule: DTSTART:20260101T000000Z RRULE:FREQ=MINUTELY;INTERVAL={{ awx_heal_minutes | int }}
    extra_data:
      job_name: "{{ item.key | string }}"
    enabled: "{{ item.value }}"
  loop: "{{ awx_heal_jobs | dict2items }}"
