from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl
import pytest

from streamwatch import analyze
from streamwatch.engine.finite.collect import collect
from streamwatch.engine.finite.replay import Replay
from streamwatch.engine.finite.shards import Job
from streamwatch.engine.finite.totals import InputTotals
from streamwatch.events import wanted
from streamwatch.settings.root import Settings
from streamwatch.sources.files import Files
from streamwatch.times import wall_clock


@pytest.mark.parametrize(
    ("layout", "set_aside"),
    [("%FT%TZ", 2), ("%s", 2), ("%d %b %Y %H:%M UTC", 2), ("%F %T", 1), ("%d %b %Y %H:%M", 1)],
)
def test_a_row_ahead_of_the_clock_is_set_aside_unless_it_may_be_a_local_time(tmp_path, layout, set_aside):
    times = pl.Series([datetime.now(UTC) + timedelta(hours=hours) for hours in (-1, -1, 0, 13.9, 24)])
    rows = pl.DataFrame({"timestamp": times.dt.strftime(layout)})
    rows.with_columns(experiment=pl.lit("x"), score_a=0, score_b=1).write_csv(path := tmp_path / "rows.csv")
    settings, expected = Settings(), {"future_timestamp": set_aside}
    files = Files([str(path)], settings, partial(wanted, settings))
    assert collect(files, settings, now=wall_clock()).rejected == expected
    with Replay(settings) as engine:
        engine.read(files)
        assert engine.rejected == expected
    dealt = Job(settings, 1, True, None, now=wall_clock()).deal((0, str(path)))
    assert [one.rejected for one in dealt if isinstance(one, InputTotals)] == [expected]


@pytest.mark.parametrize(("zone", "set_aside"), [("UTC", 2), (None, 1)])
def test_a_frame_follows_the_same_rule(zone, set_aside):
    times = pl.Series([datetime.now(UTC) + timedelta(hours=hours) for hours in (-1, -1, 0, 13.9, 24)])
    frame = {"timestamp": times.dt.replace_time_zone(zone), "score_a": [0] * 5, "score_b": range(5)}
    assert analyze(frame, parts=()).rejected == {"future_timestamp": set_aside}
