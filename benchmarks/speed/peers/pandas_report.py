"""Each experiment's UE, floor and mean with intervals, and its AUUC and Qini without."""

import json
import sys

import numpy as np
import pandas as pd
from scipy import stats
from sklift.metrics import uplift_curve

columns = ["experiment", "score_a", "score_b", "uplift_score", "treatment", "outcome"]
frame = pd.read_parquet(sys.argv[1], columns=columns, read_dictionary=["experiment"])
results = {}
for name, rows in frame.groupby("experiment", observed=True):
    d = np.sort(rows["score_b"].to_numpy() - rows["score_a"].to_numpy())
    n, figures = len(d), {}
    for label, level in (("ue", 0.95), ("floor", 0.05)):
        low, high = stats.binom.interval(0.95, n, level)
        figures[label] = d[[int(np.ceil(n * level)) - 1, int(low) - 1, int(high)]].tolist()
    figures["mean"] = (d.mean() + np.array([0, -1.96, 1.96]) * d.std(ddof=1) / np.sqrt(n)).tolist()
    k, gain = uplift_curve(*(rows[name].to_numpy() for name in ("outcome", "uplift_score", "treatment")))
    figures["auuc"] = [np.trapezoid(gain, k) / n**2]
    figures["qini"] = [figures["auuc"][0] - gain[-1] / n / 2]
    results[name] = figures
print(json.dumps(results))
