import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def rows():
    """Simulated records over ten days that are each a pair and an uplift event, with many ties."""
    rng, n = np.random.default_rng(0), 6000
    a, effect, chance = rng.random(n).round(2), rng.random(n).round(2), rng.uniform(0.3, 0.7, n)
    country, treated = rng.choice(["de", "fr", "jp"], n), rng.random(n) < chance
    return pl.DataFrame(
        {
            "experiment": "shop",
            "id": np.arange(n),
            "timestamp": 1_700_000_000 + np.arange(n) * 144,
            "unit": rng.integers(0, 1500, n),
            "country": country,
            "score_a": a,
            "score_b": (a + 0.02 - 0.05 * (country == "jp") + rng.normal(0, 0.05, n)).round(2),
            "uplift_score": effect,
            "treatment": treated,
            "propensity": chance,
            "outcome": rng.random(n) < 0.1 + 0.5 * effect * treated,
        }
    )
