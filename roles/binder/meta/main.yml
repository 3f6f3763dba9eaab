---
galaxy_info:
  author: The muster.train contributors
  description: Deploy the script that binds each rank to its GPU, cores and memory
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
