"""Property tests draw the same examples on every run, so a failure can always be repeated."""

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
