"""Summaries, offsets, decisions and the outbox, in SQL."""
