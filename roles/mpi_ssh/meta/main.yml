---
galaxy_info:
  author: The muster.train contributors
  description: A key with which the master of one MPI job reaches its workers
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
