"""Reads Kafka, files and simulated traffic as tables of raw fields with their positions."""
