---
# The QEMU guest of tests/guest: a real kernel and systemd, for what containers cannot show.
verifier:
  directory: ../../../tests/guest
  options:
    durations: "10"
