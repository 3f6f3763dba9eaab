---
# The image that AWX runs the playbooks in. The collection itself comes with the project.
#
#   ansible-builder build --file awx/execution-environment.yml --tag muster-ee
version: 3
images:
  base_image:
    name: almalinux:9
dependencies:
  python_interpreter:
    package_system: python3.12  # ansible-core 2.18 needs 3.11 or later.
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.18
  ansible_runner:
    package_pip: ansible-runner
  python:
    - python-dotenv  # For job_env_file.
  system:
    - openssh-clients [platform:rpm]
    - sshpass [platform:rpm]
