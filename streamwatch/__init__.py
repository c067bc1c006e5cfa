"""Watches live A/B experiments and alerts when the candidate's advantage decays."""
