---
namespace: muster
name: train
version: 0.3.0
readme: README.md
authors:
  - The muster.train contributors
description: Start, watch, restart and stop multi-node training jobs over SSH.
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - linux
  - tools
  - pytorch
  - gpu
repository: https://example.org/muster/train
build_ignore:
  - playbooks/collections
  - .*
  - build
  - command
  - dist
  - extensions
  - tests
  - tools
  - Makefile
  - ansible.cfg
  - pyproject.toml
  - requirements-*.txt
  - venv*
  - "*.tar.gz"
  - "*-report.html"
