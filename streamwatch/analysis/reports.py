"""The analyses of all series of an input, with what it takes to reproduce them."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import polars as pl

from streamwatch.analysis.assembly import analyze_rows, analyze_summary
from streamwatch.analysis.model import Analysis, Report, ScoreMapping, Spanning
from streamwatch.analysis.options import Options
from streamwatch.analysis.spanning import spanning, spanning_summaries
from streamwatch.events.batch import Events, stack
from streamwatch.results import Figures
from streamwatch.series import SeriesKey
from streamwatch.settings.mapping import MinMax
from streamwatch.settings.root import Settings
from streamwatch.stats.latest import latest_intervals
from streamwatch.stats.slices import Interval
from streamwatch.summary import Summary, encode, without_context
from streamwatch.summary.whole import SAMPLED

_SLICE_ROWS = 400_000
# Named one by one, so that a section with addresses or secrets cannot get in by being added to the settings.
_RECORDED = (
    "evaluate_every",
    "window",
    "reservoir",
    "segments",
    "mappings",
    "duplicates",
    "limits",
    "defaults",
)


def analyze_events(
    events: Events, settings: Settings, options: Options, rejected: Mapping[str, int], input_sha256: str
) -> Report:
    """Analyse every series of an input exactly. `rejected` and `input_sha256` are recorded in the report."""
    series = _by_series(events if options.parts else without_context(events))
    latest = latest_intervals(events, settings.evaluate_every, settings.window)

    def analyze(key: SeriesKey) -> Analysis:
        return analyze_rows(key, series[key], settings, options, latest.get(key.id, ()))

    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:  # Most of the time is in NumPy's sorts.
        analyses = list(threads.map(analyze, series))
    across = spanning(series, [one.result for one in analyses], settings, options)
    return _report(analyses, across, settings, options, rejected, input_sha256)


def analyze_summaries(
    summaries: Mapping[SeriesKey, Summary],
    settings: Settings,
    options: Options,
    slices: Mapping[SeriesKey, Sequence[Interval]] | None = None,
    known: Mapping[SeriesKey, Figures] | None = None,
    rejected: Mapping[str, int] | None = None,
    latest: Mapping[SeriesKey, Sequence[Interval]] | None = None,
) -> Report:
    """Analyse stored windows, each as in `analyze_summary`. The input hash is that of the summaries.

    `rejected` is by default what they tally, which leaves out records that belong to no series.
    """
    analyses, digest = [], hashlib.sha256()
    tallied: Counter[str] = Counter()
    for key in sorted(summaries):
        summary, intervals = summaries[key], (slices or {}).get(key, ())
        given, last = (known or {}).get(key), (latest or {}).get(key, ())
        analyses.append(analyze_summary(key, summary, settings, options, intervals, given, last))
        tallied.update(analyses[-1].result.rejected)
        digest.update(json.dumps([key, [(time, each.n) for time, _, each in intervals]]).encode())
        digest.update(encode(summary)[0])
    across = spanning_summaries(summaries, [one.result for one in analyses], settings, options)
    return _report(analyses, across, settings, options, rejected or tallied, digest.hexdigest())


def _report(
    analyses: Sequence[Analysis],
    across: Spanning,
    settings: Settings,
    options: Options,
    rejected: Mapping[str, int],
    input_sha256: str,
) -> Report:
    recorded = settings.model_dump(mode="json", include=set(_RECORDED))
    recorded["experiments"] = {
        name: settings.experiments[name].model_dump(mode="json", exclude_unset=True)
        for name in sorted(
            {analysis.result.experiment for analysis in analyses} & settings.experiments.keys()
        )
    }
    chosen, code = options.model_dump(mode="json"), version("streamwatch")
    run = json.dumps([input_sha256, recorded, chosen, code], sort_keys=True)
    return Report(
        results=list(analyses),
        **dict(across),
        rejected=dict(sorted(rejected.items())),
        run_id=hashlib.sha256(run.encode()).hexdigest()[:16],
        input_sha256=input_sha256,
        seed=options.seed,
        code_version=code,
        settings=recorded,
        options=chosen,
        score_mappings=[
            ScoreMapping(match=mapping.match, field=field, scale="min-max", min=scale.min, max=scale.max)
            if isinstance(scale, MinMax)
            else ScoreMapping(match=mapping.match, field=field, scale="sigmoid")
            for mapping in settings.mappings
            for layer in (mapping, *mapping.each)
            for field, scale in layer.scale.items()
        ],
    )


def _by_series(events: Events) -> dict[SeriesKey, Events]:
    """Split events by series, in the order of their names. A series of nothing but rejected records is one too."""
    pieces: dict[int, dict[str, list[pl.DataFrame]]] = defaultdict(lambda: defaultdict(list))
    for kind in (*SAMPLED, "tallies"):
        rows: pl.DataFrame = getattr(events, kind)
        if rows.height and len(events.names) == 1:
            pieces[rows["series"][0]][kind].append(rows)
            continue
        # A slice at a time stays in the processor's cache, and is several times quicker than the whole.
        for some in rows.iter_slices(max(_SLICE_ROWS, 4000 * len(events.names))):
            for (series,), piece in some.partition_by("series", as_dict=True, include_key=False).items():
                pieces[series][kind].append(piece)
    frames = {series: {kind: stack(some) for kind, some in kinds.items()} for series, kinds in pieces.items()}
    return {
        events.names[series]: Events({series: events.names[series]}, **frames[series])
        for series in sorted(frames, key=events.names.__getitem__)
    }
