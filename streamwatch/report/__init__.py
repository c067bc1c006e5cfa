"""Renders an analysis as a table, Markdown or HTML."""
