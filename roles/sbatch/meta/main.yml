---
galaxy_info:
  author: The muster.train contributors
  description: Submit Slurm jobs that requeue themselves
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
