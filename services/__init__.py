"""Starts real servers on loopback, for tests, benchmarks and trying streamwatch out."""
