---
galaxy_info:
  author: The muster.train contributors
  description: Raise the socket buffer limits and set other sysctls, reversibly
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
