"""Tunes the C library's allocator for a process that takes and frees large blocks all day."""

import ctypes

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # From glibc's malloc.h
_SETTINGS = {_TRIM_THRESHOLD: 256 << 20, _TOP_PAD: 16 << 20, _MMAP_THRESHOLD: 32 << 20, _ARENA_MAX: 1}


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the kernel at once, since getting them back is slow."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Other C libraries lack it.
        for setting, value in _SETTINGS.items():
            mallopt(setting, value)
