---
galaxy_info:
  author: The muster.train contributors
  description: Run the shuffle benchmark over each transport, and compare
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
