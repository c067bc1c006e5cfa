"""The three dashboards.

Every replica exports the same figures of a series, so those take `max` (the gate `min`, its worst verdict).
Counters are each replica's own, so those take `sum`.
"""

from operator import attrgetter

from config.generate.panels import dashboard, graph, named_values, properties, stat, table, timeline, variable
from streamwatch.watched import STATISTICS, of_kind

VERDICTS = {1: ("pass", "green"), 0: ("inconclusive", "yellow"), -1: ("fail", "red")}
BY_SERIES = "by (experiment, metric, version, challenger)"
BEHIND = "time() - max(streamwatch_caught_up_timestamp_seconds)"


def dashboards():
    return {"fleet": _fleet(), "experiment": _experiment(), "daemon": _daemon()}


def _rate(counter, by=""):
    return f"sum{f' by ({by}) ' if by else ''}(rate({counter}[$__rate_interval]))"


def _fleet():
    gates = f"min {BY_SERIES} (streamwatch_gate_verdict)"
    alerts = "max by (experiment, metric, version, challenger, alert) (streamwatch_alert_firing)"
    states = "max by (experiment, metric, version, challenger, state) (streamwatch_series_state)"
    series = f"max {BY_SERIES} (streamwatch_series_state)"
    columns = {
        "Open alerts": f"sum {BY_SERIES} ({alerts}) and {series}",
        "Gate": gates,
        **{one.label: f"max {BY_SERIES} ({one.metric})" for one in STATISTICS.values()},
        "Events": f"max {BY_SERIES} (streamwatch_window_events)",
        "Warm-up": f"max {BY_SERIES} (streamwatch_warmup_ratio)",
    }
    page = (
        "/d/streamwatch-experiment?${datasource:queryparam}&${__url_time_range}"
        "&var-experiment=${__data.fields.experiment:percentencode}&var-metric=${__data.fields.metric:percentencode}"
    )
    overrides = [
        properties("experiment", {"links": [{"title": "Open this experiment", "url": page}]}),
        properties(
            "Gate", {"mappings": named_values(VERDICTS), "custom.cellOptions": {"type": "color-text"}}
        ),
        properties("Warm-up", {"unit": "percentunit"}),
    ]
    panels = [
        stat("Open alerts", f"sum({alerts})", alarm=True),
        stat("Gates failing", f"sum({gates} == bool -1)", alarm=True),
        stat("Gates passing", f"sum({gates} == bool 1)"),
        stat("Series", f"count({series})"),
        stat("Events a second", _rate("streamwatch_events_total")),
        stat("Behind the topics", BEHIND, "s"),
        table("Series, those with alerts first", columns, overrides, sort_by="Open alerts"),
        graph("Open alerts", {"{{alert}}": f"sum by (alert) ({alerts}) > 0"}),
        graph("Series by state", {"{{state}}": f"count by (state) ({states})"}),
    ]
    return dashboard("fleet", "fleet", panels)


def _matching(*labels):
    """Match the names that are chosen for these labels. The variables hold regular expressions for them."""
    return ", ".join(f"{label}=~`${{{label}:pipe}}`" for label in labels)


def _chosen(name, by="version", aggregate="max", **labels):
    more = "".join(f', {label}="{value}"' for label, value in labels.items())
    series = _matching("experiment", "metric", "version", "challenger")
    return f"{aggregate} by ({by}, challenger) ({name}{{{series}{more}}})"


def _styled(pattern, style):
    return {**properties("", style), "matcher": {"id": "byRegexp", "options": pattern}}


def _statistic(statistic, width):
    title, name, kind = attrgetter("label", "metric", "kind")(STATISTICS[statistic])
    baseline, margin = (
        _chosen(f"streamwatch_{part}", statistic=statistic) for part in ("baseline", "margin")
    )
    lines = {
        "value {{version}} {{challenger}}": _chosen(name),
        "interval, low {{version}} {{challenger}}": _chosen(f"{name}_low"),
        "interval, high {{version}} {{challenger}}": _chosen(f"{name}_high"),
        "baseline {{version}} {{challenger}}": baseline,
        "decayed below {{version}} {{challenger}}": f"{baseline} - {margin}",
    }

    def stroke(colour, fill, dash):
        return {
            "color": {"mode": "fixed", "fixedColor": colour},
            "custom.lineStyle": {"fill": fill, "dash": dash},
        }

    overrides = [
        _styled("/^value.*/", {"custom.lineWidth": 2}),
        _styled("/^interval.*/", stroke("gray", "dot", [0, 6])),
        _styled("/^baseline.*/", stroke("blue", "dash", [10, 10])),
        _styled("/^decayed.*/", stroke("red", "dash", [4, 4])),
    ]
    needs = {"uplift": "uplift scores", "unpaired": "treated and control events"}.get(kind, kind)
    about = f"Of the window; higher favours B. Empty for a series without {needs}."
    if kind == "predictions":
        del lines["decayed below {{version}} {{challenger}}"]
        about = "Of the window. Choose the metric `disagreement` to see it; a move either way is a warning."
    return graph(title, lines, description=about, overrides=overrides, width=width)


def _experiment():
    alerts = {"{{alert}} {{version}} {{challenger}}": _chosen("streamwatch_alert_firing", "version, alert")}
    evaluated = _chosen("streamwatch_last_evaluation_timestamp_seconds")
    panels = [
        timeline(
            "Gate",
            {"gate {{version}} {{challenger}}": _chosen("streamwatch_gate_verdict", aggregate="min")},
            VERDICTS,
            4,
        ),
        *(_statistic(name, 8) for name in dict.fromkeys(("ue", "mean", *of_kind("pairs")))),
        *(_statistic(name, 12) for name in of_kind("uplift")),
        *(_statistic(name, 12) for name in (*of_kind("unpaired"), *of_kind("predictions"))),
        timeline("Alerts", alerts, {0: ("quiet", "transparent"), 1: ("firing", "red")}, 8),
        graph(
            "Mean score of each arm",
            {"{{arm}} {{version}} {{challenger}}": _chosen("streamwatch_mean_score", "version, arm")},
            description="Shows whether A rose or B fell.",
        ),
        graph(
            "Events",
            {
                "in the window {{version}} {{challenger}}": _chosen("streamwatch_window_events"),
                "waiting for a join {{version}} {{challenger}}": _chosen("streamwatch_pending_rows"),
            },
            "short",
        ),
        graph(
            "Shares",
            {
                "warm-up {{version}} {{challenger}}": _chosen("streamwatch_warmup_ratio"),
                "treated {{version}} {{challenger}}": _chosen("streamwatch_treated_ratio"),
                "labelled {{version}} {{challenger}}": _chosen("streamwatch_labelled_ratio"),
            },
            "percentunit",
        ),
        graph(
            "Time since the last evaluation", {"age {{version}} {{challenger}}": f"time() - {evaluated}"}, "s"
        ),
        graph(
            "Late events",
            {"late {{version}} {{challenger}}": _chosen("streamwatch_late_ratio")},
            "percentunit",
            description="The share of the window that came after its interval was evaluated. It is still judged.",
        ),
        graph(
            "Delay",
            {
                "delay {{version}} {{challenger}}": _chosen("streamwatch_delay_seconds"),
                "of labels {{version}} {{challenger}}": _chosen("streamwatch_label_delay_seconds"),
            },
            "s",
            description="From the events' times to their arrival. Alerts come that much later.",
        ),
    ]
    variables = [
        variable("experiment", "streamwatch_series_info"),
        variable("metric", f"streamwatch_series_info{{{_matching('experiment')}}}"),
        *(
            variable(name, f"streamwatch_series_info{{{_matching('experiment', 'metric')}}}", many=True)
            for name in ("version", "challenger")
        ),
    ]
    return dashboard("experiment", "experiment", panels, variables)


def _daemon():
    up, job = 'up{job="streamwatch"}', '{job="streamwatch"}'
    # A daemon without receivers sends nothing and queues nothing; one that is away is unknown.
    none = "or on () 0 * max(streamwatch_ready)"
    sent = "sum by (receiver, outcome) (increase(streamwatch_notifications_total[$__rate_interval]))"
    waiting = "max by (receiver) (streamwatch_outbox_messages)"
    rejected = _rate("streamwatch_events_rejected_total", "reason")
    panels = [
        stat("Replicas down", f"sum(1 - {up})", alarm=True),
        stat("Replicas ready", "sum(streamwatch_ready)"),
        stat("Behind the topics", BEHIND, "s"),
        stat("Events a second", _rate("streamwatch_events_total")),
        stat("Evaluations a minute", f"60 * {_rate('streamwatch_evaluations_total')}"),
        stat("Messages waiting", f"sum({waiting}) {none}", alarm=True),
        graph(
            "Events a second",
            {
                "accepted by {{instance}}": _rate("streamwatch_events_total", "instance"),
                "late": _rate("streamwatch_events_late_total"),
                "skipped": _rate("streamwatch_records_skipped_total"),
            },
            "short",
        ),
        graph("Records rejected a second", {"{{reason}}": f"{rejected} > 0 {none}"}, "short"),
        graph(
            "Records not yet read",
            {"{{topic}}": "sum by (topic) (max by (topic, partition) (streamwatch_consumer_lag_records))"},
            "short",
        ),
        graph(
            "Delay",
            {
                "behind the topics": BEHIND,
                "since {{instance}} saved": "time() - streamwatch_last_save_timestamp_seconds",
            },
            "s",
        ),
        graph("Delivery attempts", {"{{receiver}} {{outcome}}": f"{sent} {none}"}, "short"),
        graph("Messages waiting", {"{{receiver}}": f"{waiting} {none}"}, "short"),
        graph(
            "Time by stage",
            {"{{stage}}": _rate("streamwatch_work_seconds_total", "stage")},
            "percentunit",
            width=8,
        ),
        graph(
            "CPU",
            {"{{instance}}": _rate(f"process_cpu_seconds_total{job}", "instance")},
            "percentunit",
            width=8,
        ),
        graph("Memory", {"{{instance}}": f"process_resident_memory_bytes{job}"}, "bytes", width=8),
    ]
    return dashboard("daemon", "daemon health", panels)
