---
galaxy_info:
  author: The muster.train contributors
  description: Launch a detached, supervised Open MPI job
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
