"""The Prometheus exposition of a snapshot."""
