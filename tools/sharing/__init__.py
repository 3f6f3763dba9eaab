"""Many jobs on few GPUs: in the lab and in a simulation, with one checker for both."""
