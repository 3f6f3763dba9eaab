"""Faults in jobs that save checkpoints on local disks."""
