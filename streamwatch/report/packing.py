"""Compresses text for a page, whose script inflates it with the browser's `DecompressionStream`."""

import base64
import gzip


def packed(text: str | bytes) -> str:
    raw = text.encode() if isinstance(text, str) else text
    return base64.b64encode(gzip.compress(raw, compresslevel=6, mtime=0)).decode()
