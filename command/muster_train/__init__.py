"""The `muster` command. It has no Python interface."""
