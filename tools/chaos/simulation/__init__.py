"""Self-healing jobs on a made-up network, with the product's own standbys, gang, links and rules."""
