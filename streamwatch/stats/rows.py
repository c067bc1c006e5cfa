"""Measures any column of values as differences are measured, so that repeated units count alike."""

import numpy as np
import polars as pl

from streamwatch.stats.mean import mean_lift
from streamwatch.stats.variance import Measured
from streamwatch.summary import Differences
from streamwatch.summary.histogram import Floats, Integers
from streamwatch.summary.units import buckets_of


def unit_buckets(rows: pl.DataFrame) -> Integers | None:
    return buckets_of(rows["unit"]) if "unit" in rows and rows["unit"].count() else None


def summarised(values: Floats, buckets: Integers | None) -> Differences:
    return Differences.of(np.zeros(len(values)), values, buckets, exact=True)


def mean_of(values: Floats, buckets: Integers | None) -> Measured:
    return mean_lift(summarised(values, buckets))
