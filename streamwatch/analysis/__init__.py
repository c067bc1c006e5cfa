"""Applies every statistic that fits to a set of rows or to a stored window."""
