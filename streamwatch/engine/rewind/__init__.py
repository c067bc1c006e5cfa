"""Reads one experiment again from a time, beside the running daemons.

The experiment is rebuilt in a temporary store, from savepoints and the topics. One transaction then swaps it in, so a
rewind that fails or is killed changes nothing, and no decision about the past ever reaches the outbox.
"""
