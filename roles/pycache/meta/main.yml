---
galaxy_info:
  author: The muster.train contributors
  description: Make the private folder in which jobs share Python bytecode
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
