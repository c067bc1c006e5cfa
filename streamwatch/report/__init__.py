"""Shows a report in a terminal, or as JSON, Markdown or HTML. It computes nothing.

`verdict` and `sections` decide what is said, as the `blocks` that each format lays out.
"""
