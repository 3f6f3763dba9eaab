---
# The settings of setup.yml. Override them with -e.

# Where AWX clones this repository from. It has to be given.
awx_project_url: ""
awx_project_branch: ""
# Names of things that AWX has already. The machine credential has to be given; its user name is who jobs run as.
awx_organization: Default
awx_machine_credential: ""
awx_project_credential: ""
# More credentials for the templates that start a job, such as one of the type "muster job secrets".
awx_job_credentials: []

# The start of every name that is made.
awx_prefix: muster

# An image built from execution-environment.yml. Empty: AWX's default one, which must have ansible-core 2.18 or later.
awx_image: ""

# The inventory file, and the existing project that holds it. Empty: this repository.
awx_inventory_path: inventories/cluster/hosts.yml
awx_inventory_project: ""

# The launch playbooks that get a workflow.
awx_workflows: [fsdp]

# The jobs that get a schedule for heal, each with whether that schedule is on.
awx_heal_jobs:
  fsdp: false
awx_heal_minutes: 5

# Whether whoever launches may add any variable, Ansible's own included, to those that the survey asks for.
awx_prompt_for_variables: false
