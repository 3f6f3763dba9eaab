---
galaxy_info:
  author: The muster.train contributors
  description: Keep a user's jobs alive after logout under systemd
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
