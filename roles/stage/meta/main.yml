---
galaxy_info:
  author: The muster.train contributors
  description: Mirror a data set to node-local scratch
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
