"""Unchanged training scripts through three faults, on lab nodes with separate disks."""
