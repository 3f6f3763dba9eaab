---
# What every scenario shares. Nothing comes from Galaxy: the scenarios make their own machines.
prerun: false
dependency:
  name: galaxy
  enabled: false
driver:
  name: default
ansible:
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/playbooks/collections
    ANSIBLE_PIPELINING: "true"
verifier:
  name: testinfra
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
