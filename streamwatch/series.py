"""The identity of a series."""

import hashlib
import json
from typing import NamedTuple

DEFAULT_METRIC = "score"


class SeriesKey(NamedTuple):
    experiment: str
    metric: str = DEFAULT_METRIC
    version: str = ""

    @property
    def id(self) -> int:
        """A positive 63-bit number that every process derives alike, so none has to hand them out."""
        digest = hashlib.blake2b(json.dumps(self).encode(), digest_size=8).digest()
        return int.from_bytes(digest) >> 1

    def __str__(self) -> str:
        name = self.experiment if self.metric == DEFAULT_METRIC else f"{self.experiment}/{self.metric}"
        return f"{name}@{self.version}" if self.version else name
