---
galaxy_info:
  author: The muster.train contributors
  description: Run a series of benchmark trials in a container on each host, and score it
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
