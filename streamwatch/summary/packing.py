"""Packs arrays of numbers or text tightly and without loss, for what the store keeps long.

Numbers become small integers, whose bytes are then compressed plane by plane: all first bytes, all second bytes, and
so on. Every step wraps around in 64 bits, so a wrong guess about the values costs only space.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import zstandard
from msgspec import Struct
from numpy.typing import NDArray

from streamwatch.summary.histogram import Floats, Integers, relative

Bytes: TypeAlias = NDArray[np.uint8]

_POWERS = np.array([float(10**places) for places in range(10)])
_PROBES = 32  # So many values show how many decimal places an array has.
_SMALL_PLANE = 48  # Bytes. A smaller plane does not repay a Huffman table of its own.


class PackedIntegers(Struct, array_like=True, tag=0):
    base: int  # It is added to the first value if these are steps, and else to all.
    are_steps: bool
    width: int  # In bytes
    planes: bytes

    @classmethod
    def of(cls, values: Integers) -> "PackedIntegers":
        are_steps = len(values) > 1 and bool((values[1:] >= values[:-1]).all())
        base = int(values.min()) if len(values) else 0
        rest = (np.diff(values, prepend=base) if are_steps else values - base).astype("<u8")
        width = (int(rest.max(initial=0)).bit_length() + 7) // 8
        return cls(base, are_steps, width, _compressed(rest.view(np.uint8).reshape(-1, 8).T[:width]))

    def unpacked(self, size: int) -> Integers:
        table = np.zeros((size, 8), np.uint8)
        table[:, : self.width] = _decompressed(self.planes).reshape(self.width, size).T
        rest = table.view("<i8")[:, 0]
        return np.asarray((rest.cumsum() if self.are_steps else rest) + self.base)


class PackedFloats(Struct, array_like=True, tag=1):
    """Scores are often logged with few decimal places, and their differences are then a rounding error off such."""

    places: int | None
    digits: PackedIntegers  # The values without their decimal point; without `places`, their ordinals
    errors: PackedIntegers | None = None  # In units of the last binary place

    @classmethod
    def of(cls, values: Floats) -> "PackedFloats":
        with np.errstate(all="ignore"):
            scaled = values[:: len(values) // _PROBES + 1] * _POWERS[:, None]
            scaled[~np.isfinite(scaled)] = 0
            fits = (np.abs(scaled - np.rint(scaled)) + np.abs(scaled) * 2.0**-52 < 1e-5).all(axis=1)
            if not fits.any():
                return cls(None, PackedIntegers.of(relative(values)))
            places = int(fits.argmax())
            digits = np.rint(values * _POWERS[places]).astype(np.int64)
        errors = zigzag(relative(values) - relative(digits / _POWERS[places]))
        return cls(places, PackedIntegers.of(digits), PackedIntegers.of(errors) if errors.any() else None)

    def unpacked(self, size: int) -> Floats:
        digits = self.digits.unpacked(size)
        ordinals = digits if self.places is None else relative(digits / _POWERS[self.places])
        return of_ordinals(ordinals + unzigzag(self.errors.unpacked(size)) if self.errors else ordinals)


class PackedText(Struct, array_like=True, tag=2):
    """Strings of one pattern, such as ids, pack best by planes of characters, and others one after another."""

    content: bytes
    lengths: PackedIntegers | None = None  # Set if the content is by planes

    @classmethod
    def of(cls, text: Bytes, lengths: Integers) -> "PackedText":
        in_turn = cls(_compressed([text]))
        if lengths.max() > 2 * lengths.mean():
            return in_turn
        table = np.zeros((len(lengths), lengths.max()), np.uint8)
        table[_filled(lengths)] = text
        planes, packed = _compressed(table.T), PackedIntegers.of(lengths)
        return cls(planes, packed) if len(planes) + len(packed.planes) < len(in_turn.content) else in_turn

    def unpacked(self, size: int) -> Bytes:
        content = _decompressed(self.content)
        return content.reshape(-1, size).T[_filled(self.lengths.unpacked(size))] if self.lengths else content


PackedNumbers: TypeAlias = PackedIntegers | PackedFloats


def packed(values: NDArray[Any]) -> PackedNumbers:
    """Pack a flat array. Cast what `unpacked` returns to its type to get it back."""
    if values.dtype.kind == "f":
        return PackedFloats.of(np.ascontiguousarray(values, np.float64))
    return PackedIntegers.of(values.astype(np.int64))


def of_ordinals(ordinals: Integers) -> Floats:
    """Undo `relative`, which is its own inverse."""
    return relative(ordinals.view(np.float64)).view(np.float64)


def zigzag(values: Integers) -> Integers:
    """Map 0, -1, 1, -2, ... to 0, 1, 2, 3, ..., so that the upper bytes of small numbers are zero."""
    return (values << 1) ^ (values >> 63)


def unzigzag(values: Integers) -> Integers:
    return (values.view(np.uint64) >> np.uint64(1)).view(np.int64) ^ -(values & 1)


def _filled(lengths: Integers) -> NDArray[np.bool_]:
    return np.asarray(np.arange(lengths.max()) < lengths[:, None])


def _compressed(planes: Iterable[Bytes]) -> bytes:
    """Compress each plane as a block of its own, in which Zstandard fits a code to that plane's bytes."""
    contents = [plane.tobytes() for plane in planes]
    if not any(contents):
        return b""
    stream, blocks = zstandard.ZstdCompressor(1).compressobj(sum(map(len, contents))), []
    for content in contents:
        blocks.append(stream.compress(content))
        if len(content) >= _SMALL_PLANE:
            blocks.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return b"".join([*blocks, stream.flush()])


def _decompressed(content: bytes) -> Bytes:
    return np.frombuffer(content and zstandard.decompress(content), np.uint8)
