"""streamwatch beside its peers, on simulated events. See docs/performance.md."""
