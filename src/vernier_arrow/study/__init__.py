"""The stored folder of a sweep: read and write, nothing else."""
