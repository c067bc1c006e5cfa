"""Turns a worker's records into what it saves, under a lease on its partitions."""
