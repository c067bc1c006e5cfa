"""Makes text from users safe to show."""

import unicodedata

# Control characters, line breaks, and the marks that reorder the text around them.
_UNSEEN = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def visible(text: object) -> str:
    """Put users' text on one line, and escape whatever would steer a terminal or hide in a page."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _UNSEEN or unicodedata.bidirectional(character) in _REORDERING
        else character
        for character in line
    )
