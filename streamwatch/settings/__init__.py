"""The configuration: one model per section, and the loader."""
