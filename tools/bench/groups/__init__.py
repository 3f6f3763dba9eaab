"""One file for each group of measures, with a function `measure(bench: Bench) -> Table`. Files are found by name."""
