---
galaxy_info:
  author: The muster.train contributors
  description: Build the same venv on every node
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
