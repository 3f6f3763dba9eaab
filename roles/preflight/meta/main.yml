---
galaxy_info:
  author: The muster.train contributors
  description: Check the nodes of a job without changing them
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
