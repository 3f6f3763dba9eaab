"""Development tools: the lab and the benchmarks."""
