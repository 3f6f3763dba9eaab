---
galaxy_info:
  author: The muster.train contributors
  description: Load the GPU peer-memory module, now and at boot
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
