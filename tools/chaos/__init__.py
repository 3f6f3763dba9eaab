"""Seeded faults in real running jobs, and a checker that knows nothing of the product's code."""
