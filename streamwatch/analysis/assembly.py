"""The analysis of one series, from all its rows or from a stored summary."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from pydantic import ValidationError

from streamwatch.analysis.model import Analysis, SeriesPart
from streamwatch.analysis.options import Options
from streamwatch.analysis.parts import FROM_ROWS, Parts
from streamwatch.events.batch import Events, event_count
from streamwatch.monitor import fixed_sample_gate
from streamwatch.results import Figures, Gate, Result
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats import UndefinedError, figures
from streamwatch.stats.latest import latest_stretches
from streamwatch.stats.slices import Interval, slice_intervals, slice_rows
from streamwatch.summary import Differences, Summary, summarize


def analyze_rows(
    key: SeriesKey, events: Events, settings: Settings, options: Options, latest: Sequence[Interval]
) -> Analysis:
    """Analyse all the events of one series exactly. `latest` are the summaries of its last intervals."""
    summary, rules = summarize(events, exact=True, reservoir=0), settings.rules(key)
    parts = Parts(
        summary,
        figures(summary, rules),
        events,
        lambda kind: slice_rows(getattr(events, kind), kind, options.slice_every),
        rules,
        options,
    )
    return _assemble(key, parts, _gate(parts, latest, settings))


def analyze_summary(
    key: SeriesKey,
    summary: Summary,
    settings: Settings,
    options: Options,
    slices: Sequence[Interval] = (),
    known: Figures | None = None,
    latest: Sequence[Interval] = (),
) -> Analysis:
    """Analyse a stored window. Parts that need rows come from its reservoir, and `sampled` says so.

    `slices` are the summaries that it was merged from, for the parts over time. `latest` are its last
    intervals, if the slices are not. Figures that are `known` take the place of the summary's.
    """
    rules = settings.rules(key)
    parts = Parts(
        summary,
        known or figures(summary, rules),
        summary.sample if FROM_ROWS & set(options.parts) else Events(),
        lambda _: slice_intervals(slices, options.slice_every),
        rules,
        options,
    )
    return _assemble(key, parts, _gate(parts, latest or slices, settings))


def _gate(parts: Parts, latest: Sequence[Interval], settings: Settings) -> Gate:
    stretches = latest_stretches(latest, settings.evaluate_every, settings.window)
    return fixed_sample_gate(parts.figures, parts.rules, stretches, parts.summary)


def _assemble(key: SeriesKey, parts: Parts, gate: Gate) -> Analysis:
    found: dict[str, Any] = {}
    absent: dict[SeriesPart, str] = {}
    for part in get_args(SeriesPart):
        if part in parts.options.parts:
            try:
                with np.errstate(all="ignore"):
                    found[part] = getattr(parts, part)()
            except UndefinedError as error:
                absent[part] = str(error)
            except (ValidationError, OverflowError):  # records hold finite numbers only
                absent[part] = "the values are too large for floating-point arithmetic"
    summary, rows = parts.summary, parts.rows
    kept: dict[SeriesPart, tuple[int, int]] = {
        "worst_pairs": (rows.pairs.height, summary.pairs.n if summary.pairs else 0),
        "envelope": (rows.pairs.height, summary.pairs.n if summary.pairs else 0),
        "causal": (rows.uplift.height, summary.uplift.n if summary.uplift else 0),
        "segments": (event_count(rows), summary.n),
    }
    if parts.broken_down:
        del kept["segments"]
    if summary.counts and summary.counted:
        kept["sensitivity"] = (len(summary.counts.keys), summary.counts.n)
    sampled = {part: used for part, (used, total) in kept.items() if used < total}
    for part in sampled.keys() & absent.keys():
        if sampled[part]:
            absent[part] += f" (in a sample of {sampled[part]:,} rows)"
    without_wild: list[SeriesPart] = []
    if "envelope" in found and parts.wild_limit:
        without_wild.append("envelope")
    ranked: tuple[SeriesPart, ...] = ("gain", "deciles")
    without_wild += [part for part in ranked if part in found and parts.tame_uplift]
    has_sampled_tails = "segments" in found and isinstance(parts.broken_down, Differences)
    return Analysis(
        result=Result(**key._asdict(), **dict(parts.figures), gate=gate),
        higher_is_better=parts.rules.higher_is_better,
        absent=absent,
        sampled={part: used for part, used in sampled.items() if part in found},
        without_wild=without_wild,
        segment_tails_from=event_count(rows) if has_sampled_tails else None,
        segments_left_out=parts.breakdown[1] if "segments" in found else [],
        **found,
    )
