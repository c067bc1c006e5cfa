"""Makes text from users safe to show."""

import re
import unicodedata

# Control characters, line breaks, and the marks that reorder the text around them.
_UNSEEN = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_BLANK = r"[\s\u200b-\u200d\u2060\ufeff]"
_LOST_BLANKS = re.compile(f"^{_BLANK}+|{_BLANK}+$|{_BLANK}{{2,}}")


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


def visible_name(name: object) -> str:
    """Also mark the blanks that a page would swallow, so that two names never differ by those alone."""
    return _LOST_BLANKS.sub(lambda blanks: "␣" * len(blanks[0]), visible(name))
