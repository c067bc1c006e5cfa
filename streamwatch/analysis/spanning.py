"""The parts that take several series of the same ids: joint bounds, uplift models compared, challengers ranked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import get_args

import polars as pl
from pydantic import ValidationError

from streamwatch.analysis.model import Comparison, JointEnvelope, Ranking, Spanning, SpanningPart
from streamwatch.analysis.options import Options
from streamwatch.events.batch import Events
from streamwatch.results import Result
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.stats import UndefinedError
from streamwatch.stats.comparison import compare
from streamwatch.stats.joint import joint_bounds
from streamwatch.stats.ranking import rank
from streamwatch.summary import Summary

_FEWEST = 20  # shared ids
_SKETCH = 256  # keys that stand for a series while looking for those with the same ids


def spanning_summaries(
    summaries: Mapping[SeriesKey, Summary], results: Sequence[Result], settings: Settings, options: Options
) -> Spanning:
    """Compute the parts from the reservoirs, which keep the same ids in each series."""
    if not set(get_args(SpanningPart)) & set(options.parts):
        return Spanning()
    samples = {key: summary.sample for key, summary in summaries.items()}
    partial = [
        key
        for key, summary in summaries.items()
        if (summary.pairs and summary.pairs.n > samples[key].pairs.height)
        or (summary.uplift and summary.uplift.n > samples[key].uplift.height)
    ]
    return spanning(samples, results, settings, options, partial)


def spanning(
    series: Mapping[SeriesKey, Events],
    results: Sequence[Result],
    settings: Settings,
    options: Options,
    sampled: Collection[SeriesKey] = (),
) -> Spanning:
    joint, comparisons = [], []
    if "joint" in options.parts:
        pairs = {key: events.pairs for key, events in series.items()}
        for keys in _alike(pairs, lambda key: (key.experiment, key.version, key.challenger), []):
            with suppress(UndefinedError, ValidationError):
                joint.append(_joint({key: pairs[key] for key in keys}, settings, sampled))
    if "comparisons" in options.parts:
        uplift = {
            key: rows.drop_nulls("uplift_score") for key, e in series.items() if (rows := e.uplift).height
        }
        for keys in _alike(uplift, lambda key: (key.experiment,), ["treatment", "outcome"]):
            with suppress(UndefinedError, ValidationError):
                comparisons.append(
                    _comparison({key: uplift[key] for key in keys}, settings, options, sampled)
                )
    rankings = list(_rankings(series, results, settings, sampled)) if "ranking" in options.parts else []
    return Spanning(joint=joint, comparisons=comparisons, rankings=rankings)


def _rankings(
    series: Mapping[SeriesKey, Events],
    results: Sequence[Result],
    settings: Settings,
    sampled: Collection[SeriesKey],
) -> Iterator[Ranking]:
    rivals: dict[SeriesKey, dict[str, float]] = defaultdict(dict)
    for one in results:
        if one.mean and one.method == "empirical":
            rivals[one.key._replace(challenger="")][one.challenger] = one.mean.value
    for shared, lifts in rivals.items():
        keys, rules = {name: shared._replace(challenger=name) for name in lifts}, settings.rules(shared)
        pairs = {name: series[key].pairs for name, key in keys.items()}
        if len(pairs) > 1 and all(rows.height for rows in pairs.values()):
            order, gaps = rank(pairs, lifts, rules.higher_is_better, rules.confidence)
            is_sampled = any(key in sampled for key in keys.values())
            yield Ranking(series=[keys[name] for name in order], gaps=gaps, sampled=is_sampled)


def _alike(
    frames: Mapping[SeriesKey, pl.DataFrame],
    family: Callable[[SeriesKey], tuple[str, ...]],
    agreeing: list[str],
) -> Iterator[list[SeriesKey]]:
    """Yield groups of series in a family that share most of their ids, and agree there on those columns."""
    families = defaultdict(list)
    for key in sorted(frames):
        if frames[key].height >= _FEWEST:
            families[family(key)].append(key)
    for keys in (keys for keys in families.values() if len(keys) > 1):
        # Keys are hashes, so the smallest are a sample that series with the same ids have in common.
        sketches = {
            key: {
                row[0]: row for row in frames[key].select("key", *agreeing).bottom_k(_SKETCH, by="key").rows()
            }
            for key in keys
        }
        while keys:
            first, group, common = sketches[keys[0]], [], set(sketches[keys[0]])
            for key in keys:
                shared = common & sketches[key].keys()
                if 2 * len(shared) > len(first) and all(first[at] == sketches[key][at] for at in shared):
                    group.append(key)
                    common = shared
            keys = [key for key in keys if key not in group]
            if len(group) > 1:
                yield group


def _joined(frames: list[pl.DataFrame], on: list[str]) -> pl.DataFrame:
    """An id that repeats within a series has no one partner, and is left out."""
    joined, *others = (frame.filter(pl.col("key").is_unique()) for frame in frames)
    for frame in others:
        joined = joined.join(frame, on=on)
    if joined.height < _FEWEST:
        raise UndefinedError("too few ids are in every series")
    return joined


def _joint(
    pairs: Mapping[SeriesKey, pl.DataFrame], settings: Settings, sampled: Collection[SeriesKey]
) -> JointEnvelope:
    first, difference = min(pairs), pl.col("score_b") - pl.col("score_a")
    frames = [
        rows.select(
            "key", (difference if settings.rules(key).higher_is_better else -difference).alias(str(at))
        )
        for at, (key, rows) in enumerate(pairs.items())
    ]
    joined = _joined(frames, ["key"])
    columns = {key.metric: joined[str(at)].to_numpy() for at, key in enumerate(pairs)}
    return JointEnvelope(
        **dict(joint_bounds(columns, settings.rules(first).alpha)),
        experiment=first.experiment,
        version=first.version,
        challenger=first.challenger,
        sampled=any(key in sampled for key in pairs),
    )


def _comparison(
    uplift: Mapping[SeriesKey, pl.DataFrame],
    settings: Settings,
    options: Options,
    sampled: Collection[SeriesKey],
) -> Comparison:
    first, shared = min(uplift), ["key", "treatment", "outcome"]
    context = [
        name for name in ("propensity", "unit") if name in uplift[first] and uplift[first][name].count()
    ]
    frames = [
        rows.select(*shared, *(context if key == first else ()), pl.col("uplift_score").alias(str(key.id)))
        for key, rows in uplift.items()
    ]
    keys = {str(key): key for key in uplift}
    columns = {name: str(key.id) for name, key in keys.items()}
    found = compare(_joined(frames, shared), columns, settings.rules(first).confidence, options.seed)
    return Comparison(
        **dict(found),
        experiment=first.experiment,
        series=[keys[model.name] for model in found.models],
        sampled=any(key in sampled for key in uplift),
    )
