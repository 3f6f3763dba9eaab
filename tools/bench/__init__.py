"""Side-by-side measurements in the lab. See docs/performance.md."""
