"""Runs over a finite input, such as files or a data frame."""
