import numpy as np
import polars as pl

from streamwatch import analyze
from streamwatch.web.privacy import without_rows


def test_a_reading_keeps_its_claim_and_loses_a_segment_of_few_rows():
    a = np.concatenate([np.linspace(0, 0.1, 200), np.linspace(0.5, 1, 3000)])
    b = np.where(a < 0.2, a + 0.5, a - 0.3)
    rows = pl.DataFrame({"score_a": a, "score_b": b, "user": ["ada"] * 9 + [None] * 3191, "experiment": "x"})
    whole = analyze(rows, parts="all", segments=["user"], segment_curves=True)
    assert any("user = ada" in reading.text for reading in whole.only.envelope.readings)

    public = without_rows(whole, "why")
    assert "ada" not in public.model_dump_json()
    for before, after in zip(whole.only.envelope.readings, public.only.envelope.readings, strict=True):
        assert before.text.startswith(after.text)
        assert after.text.startswith("Where A scores")
