"""Pure functions from summaries or arrays to estimates. All but `figures` load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamwatch.stats.figures import figures
from streamwatch.stats.undefined import UndefinedError

if TYPE_CHECKING:
    from streamwatch.stats.for_pairs import (
        beta_binomial,
        bootstrap,
        envelope_curve,
        joint_envelope,
        pair_figures,
        sensitivity,
        temporal_envelope,
    )
    from streamwatch.stats.for_uplift import Ranking, auuc_value, causal_effect, compare_models
    from streamwatch.stats.value import business_value
else:

    def __getattr__(name: str) -> object:
        for home in ("for_pairs", "for_uplift", "value") if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Ranking",
    "UndefinedError",
    "auuc_value",
    "beta_binomial",
    "bootstrap",
    "business_value",
    "causal_effect",
    "compare_models",
    "envelope_curve",
    "figures",
    "joint_envelope",
    "pair_figures",
    "sensitivity",
    "temporal_envelope",
]
