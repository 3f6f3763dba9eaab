"""Five Docker containers that stand in for a cluster, and the means to drive them. See docs/contributing.md."""
