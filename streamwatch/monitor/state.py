"""All that a monitor remembers, and that as bytes: a version byte, and MessagePack under field names."""

from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import DecodeError, Struct, field, msgpack

from streamwatch.errors import StreamwatchError
from streamwatch.monitor.decay import Decay
from streamwatch.monitor.gate import Gatekeeper
from streamwatch.monitor.health import Health
from streamwatch.monitor.incidents import OpenAlerts
from streamwatch.monitor.readings import Reader
from streamwatch.monitor.rhythm import Rhythm
from streamwatch.monitor.segments import Segments
from streamwatch.monitor.shortfall import Shortfall
from streamwatch.results import Alert
from streamwatch.settings.experiment import Rules
from streamwatch.times import Millis

VERSION = 2

Retirement: TypeAlias = Literal["superseded", "ended"]  # Why a series is expected to be silent


class Terms(Struct, frozen=True):
    """The settings that give the state its meaning."""

    higher_is_better: bool
    rule: str
    alpha: float
    levels: tuple[dict[str, float], ...]

    @classmethod
    def of(cls, rules: Rules) -> "Terms":
        decay = rules.decay
        levels = (decay.baseline.given, decay.margins.given, decay.thresholds.given)
        return cls(rules.higher_is_better, decay.rule, rules.alpha, levels)


class MonitorState(Struct):
    terms: Terms
    last_data: Millis | None = None  # the end of the last interval that had any
    superseded: bool = False
    successor_events: int = 0  # that other versions have had since `last_data`, until it is superseded
    superseded_at: Millis = 0
    ended: bool = False  # by an operator
    rhythm: Rhythm = field(default_factory=Rhythm)
    reader: Reader = field(default_factory=Reader)
    decay: Decay = field(default_factory=Decay)
    health: Health = field(default_factory=Health)
    gate: Gatekeeper = field(default_factory=Gatekeeper)
    shortfall: Shortfall = field(default_factory=Shortfall)
    incidents: OpenAlerts = field(default_factory=OpenAlerts)
    segments: Segments = field(default_factory=Segments)

    def encode(self) -> bytes:
        return bytes([VERSION]) + _ENCODER.encode(self)

    @staticmethod
    def decode(saved: bytes) -> "MonitorState":
        if saved[:1] != bytes([VERSION]):
            raise StreamwatchError(f"its stored state is not in format {VERSION}")
        try:
            return _DECODER.decode(saved[1:])
        except DecodeError as error:
            raise StreamwatchError("its stored state is damaged") from error


def pack(value: Any) -> bytes | str:
    return value.model_dump_json() if isinstance(value, Alert) else np.asarray(value, "<f8").tobytes()


def _unpack(kind: type, packed: Any) -> Any:
    return Alert.model_validate_json(packed) if kind is Alert else np.frombuffer(packed, "<f8")


_ENCODER = msgpack.Encoder(enc_hook=pack)
_DECODER = msgpack.Decoder(MonitorState, dec_hook=_unpack)
