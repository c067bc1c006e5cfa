"""Delivers alerts and retraining triggers from the outbox."""
