"""Turns raw tables into valid, de-duplicated and joined events."""
