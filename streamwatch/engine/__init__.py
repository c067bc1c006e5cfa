"""Wires a source to the store, the monitors and the outputs."""
