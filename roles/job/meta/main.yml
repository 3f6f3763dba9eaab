---
galaxy_info:
  author: The muster.train contributors
  description: Show, follow, stop, heal and remove a job of any engine
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
