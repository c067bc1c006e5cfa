"""The metrics of a series. Every replica exports the same ones, of the merged whole."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, get_args

from streamwatch.metrics.family import Family, Samples
from streamwatch.metrics.menus import MENU_LABELS, menu_entry
from streamwatch.monitor.status import State, Status
from streamwatch.times import SECOND, Millis
from streamwatch.watched import ALERTS, STATISTICS, Statistic
from streamwatch.wording import listing

# These are exported as 0 too, so that a rule can tell a recovery from a daemon that is away.
SERIES_ALERTS = [name for name, rule in ALERTS.items() if rule.of_series]
STREAM_ALERTS = [name for name, rule in ALERTS.items() if rule.of_stream]

_VERDICTS = {"pass": 1, "inconclusive": 0, "fail": -1}


class Series(NamedTuple):
    status: Status
    evaluated_at: Millis | None


def alert_states(possible: Iterable[str], firing: Iterable[str]) -> dict[str, float | None]:
    return {**dict.fromkeys(possible, 0), **dict.fromkeys(firing, 1)}


def _estimate(name: Statistic, metric: str, meaning: str) -> Iterator[Family[Series]]:
    def reader(field: str) -> Callable[[Series], Samples]:
        return lambda series: getattr(getattr(series.status, name), field, None)

    yield Family(metric, meaning, reader("value"))
    yield Family(f"{metric}_low", f"Lower end of the confidence interval of {metric}.", reader("low"))
    yield Family(f"{metric}_high", f"Upper end of the confidence interval of {metric}.", reader("high"))


def _references(field: str, series: Series) -> Samples:
    baseline = series.status.baseline
    return {name: getattr(one, field) for name, one in baseline.references.items()} if baseline else None


def _verdict(status: Status) -> float | None:
    """An early warning never passes, so its verdict would hold back any rule on all series of an experiment."""
    return None if status.key.is_disagreement and not status.mean else _VERDICTS[status.gate.verdict]


def _treated_share(series: Series) -> float | None:
    events = series.status.treated + series.status.control
    return series.status.treated / events if events else None


def _unmatched(series: Series) -> dict[str, float | None] | None:
    status = series.status
    return None if status.match_rate is None else {"a": status.unmatched_a, "b": status.unmatched_b}


ALERT_FIRING = Family[Series](
    "streamwatch_alert_firing",
    "1 while the alert is open, else 0. An alert about the whole stream has no series labels.",
    lambda series: alert_states(SERIES_ALERTS, series.status.alerts),
    ("alert",),
)

MUTED = Family[Series](
    "streamwatch_muted_until_timestamp_seconds",
    "When the mute ends; absent without one. A mute of the whole stream's alerts has no series labels.",
    lambda series: series.status.mute.until.timestamp() if series.status.mute else None,
)

SERIES_FAMILIES: tuple[Family[Series], ...] = (
    *(family for name, one in STATISTICS.items() for family in _estimate(name, one.metric, one.help)),
    Family(
        "streamwatch_baseline",
        f"What the statistic ({listing(STATISTICS, 'or')}) is held against.",
        partial(_references, "value"),
        ("statistic",),
    ),
    Family(
        "streamwatch_margin",
        "How far below its baseline the statistic may fall without having decayed.",
        partial(_references, "margin"),
        ("statistic",),
    ),
    Family(
        "streamwatch_warmup_ratio",
        "Progress of the baseline's warm-up. Decay is watched for from 1.",
        lambda series: series.status.baseline.progress if series.status.baseline else 0,
    ),
    ALERT_FIRING,
    MUTED,
    Family(
        "streamwatch_gate_verdict",
        "The rollout gate: 1 pass, 0 inconclusive, -1 fail. A series of disagreement has none.",
        lambda series: _verdict(series.status),
    ),
    Family(
        "streamwatch_gate_cause",
        "1 for the cause of the gate's verdict.",
        lambda series: {str(series.status.gate.cause): 1},
        ("cause",),
    ),
    Family(
        "streamwatch_series_state",
        f"1 for the present state: {', '.join(get_args(State))}.",
        lambda series: {str(series.status.state): 1},
        ("state",),
    ),
    Family(
        "streamwatch_window_events",
        "Events counted in the window.",
        lambda series: series.status.n if series.status.n or series.status.rejected else None,
    ),
    Family(
        "streamwatch_late_ratio",
        "Share of the window's events that came after their interval was evaluated.",
        lambda series: series.status.late / series.status.n if series.status.n else None,
    ),
    Family(
        "streamwatch_delay_seconds",
        "How far the series runs behind: the time from its events to their arrival.",
        lambda series: series.status.delay_seconds,
    ),
    Family(
        "streamwatch_window_rejected_events",
        "Records of the series that were set aside in the window.",
        lambda series: series.status.rejected,
        ("reason",),
    ),
    Family(
        "streamwatch_mean_score",
        "Mean score of the arm, a or b.",
        lambda series: {"a": series.status.mean_a, "b": series.status.mean_b},
        ("arm",),
    ),
    Family(
        "streamwatch_treated_ratio", "Share of the window's uplift events that were treated.", _treated_share
    ),
    Family(
        "streamwatch_match_ratio",
        "Share of the ids that came as halves and were paired.",
        lambda series: series.status.match_rate,
    ),
    Family(
        "streamwatch_window_unmatched", "Halves of the arm whose other half never came.", _unmatched, ("arm",)
    ),
    Family(
        "streamwatch_labelled_ratio",
        "Share of the window's predictions whose label has come.",
        lambda series: series.status.labelled_share,
    ),
    Family(
        "streamwatch_label_delay_seconds",
        "Mean time from a prediction to its label, in the window.",
        lambda series: series.status.label_delay_seconds,
    ),
    Family(
        "streamwatch_pending_rows",
        "Halves, exposures and predictions that wait for their join.",
        lambda series: series.status.pending,
    ),
    Family(
        "streamwatch_window_end_timestamp_seconds",
        "End of the last window evaluated, in event time.",
        lambda series: series.status.time.timestamp() if series.status.time else None,
    ),
    Family(
        "streamwatch_last_evaluation_timestamp_seconds",
        "When the series was last evaluated, by the clock.",
        lambda series: series.evaluated_at and series.evaluated_at / SECOND,
    ),
    Family(
        "streamwatch_series_info",
        "1, with the series' names as the menus of the Grafana dashboard need them.",
        lambda series: {tuple(map(menu_entry, series.status.key)): 1},
        tuple(MENU_LABELS.values()),
    ),
)
