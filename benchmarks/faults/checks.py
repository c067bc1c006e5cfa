"""Holds the replicas' store against the producer's count, the planted falls and an undisturbed daemon."""

import json
import math
from collections import Counter
from typing import NamedTuple

from benchmarks.faults.traffic import (
    CLOCK,
    CYCLE,
    FALL,
    FALLEN_DEVICE,
    FALLING,
    SEGMENT,
    STRAGGLING,
    WINDOW,
)
from streamwatch.series import SeriesKey
from streamwatch.store import audit
from streamwatch.times import END_OF_TIME, parse_instant, to_millis


class Outcome(NamedTuple):
    """An outcome is what a store holds at the end."""

    evaluations: dict  # By series and interval
    stored: Counter  # Events by the series, window and device that they belong to
    totals: Counter  # Of those events' lifts
    decisions: list  # The audit log's alerts and triggers, each with its `key` and `interval`


def differ(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() != other.keys() or any(differ(one[name], other[name]) for name in one)
    if isinstance(one, float) and isinstance(other, float):
        return not math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return one != other


def _place(traffic, key, interval, device):
    """Say where an event is counted in the store. Only pairs have segments, and none had before an upgrade."""
    has_segments = key in FALLING and interval >= traffic.newer_from
    return key, interval // WINDOW, device if has_segments else None


def outcome(daemon, traffic):
    found = Outcome({}, Counter(), Counter(), [])
    with daemon.store() as store:
        for key in {key for key, _, _ in traffic.counted}:
            for one in store.history(key, limit=10**6):
                found.evaluations[key, traffic.interval_of(to_millis(one.time)) - 1] = one
            for start, _, summary in store.slices(key, 0, END_OF_TIME, samples=False):
                parts = [(None, summary.n, 0.0)]
                if summary.pairs:
                    devices = summary.pairs.breakdown("device")
                    parts = zip(devices.values, devices.cells.n, devices.cells.mean, strict=True)
                for device, n, mean in parts:
                    place = _place(traffic, key, traffic.interval_of(start), device)
                    found.stored[place] += int(n)
                    found.totals[place] += float(n * mean)
        with store.transaction() as db:
            audit.verify(db)
            entries = [json.loads(entry) for _, entry, _ in audit.entries(db)]
    for one in entries:
        if one["kind"] in ("alert", "retrain") and one["experiment"] not in ("", CLOCK):
            interval = traffic.interval_of(parse_instant(one["time"])) - 1
            found.decisions.append(one | {"key": SeriesKey.named_in(one), "interval": interval})
    return found


def against_the_count(traffic, found):
    """Each event has to be stored once, and to be judged once."""
    sent, seen, entered = Counter(), Counter(found.stored), Counter()

    def judged_in(key, interval):
        return key, "judged", None if key in STRAGGLING else interval

    for (key, interval, device), n in traffic.counted.items():
        sent[_place(traffic, key, interval, device)] += n
        sent[judged_in(key, interval)] += n
    # A window's n, less what it shares with the window before it, is what its last interval has brought.
    for (key, interval), one in sorted(found.evaluations.items()):
        entered[key, interval] = one.n - sum(entered[key, interval - back] for back in range(1, WINDOW))
        seen[judged_in(key, interval)] += entered[key, interval]
    return {"Events lost": sent - seen, "Events counted twice": seen - sent}


def against_the_undisturbed(found, reference):
    def decisions(of):
        return Counter(
            (one["key"], one["interval"], one.get("alert"), one.get("state"), one["id"], one.get("incident"))
            for one in of.decisions
            if one["key"] not in STRAGGLING
        )

    def differences(ours, theirs):
        return [name for name in theirs if differ(ours.get(name), theirs[name])]

    ours, theirs = decisions(found), decisions(reference)
    evaluations = Counter()
    for place, one in reference.evaluations.items():
        own = found.evaluations.get(place)
        if place[0] not in STRAGGLING and (
            names := differences(own.model_dump(), one.model_dump()) if own else ["missing"]
        ):
            evaluations[(*place, *names)] = 1
    return {
        "Evaluations that differ": evaluations,
        "Sums of segments that differ": Counter(differences(found.totals, reference.totals)),
        "Alerts and triggers that differ": (ours - theirs) + (theirs - ours),
    }


def planted(traffic):
    """List the falls, by series and cycle."""
    return [(key, cycle) for cycle in range(traffic.last // CYCLE + 1) for key in traffic.falls(cycle)]


def against_the_falls(traffic, found, delivered):
    def fall(decision):
        return decision["key"], decision["interval"] // CYCLE if decision[
            "interval"
        ] % CYCLE >= FALL else None

    falls, triggers = Counter(planted(traffic)), [one for one in found.decisions if one["kind"] == "retrain"]
    decided, ids = Counter(map(fall, triggers)), Counter((one["id"],) for one in triggers)
    received = Counter({(one["id"],) for one in delivered})
    located = Counter(
        fall(one)
        for one in found.decisions
        if one.get("alert") == "SegmentDecay" and one["state"] == "firing"
        if [named["value"] for named in one["where"]["segments"]] == [FALLEN_DEVICE]
    )
    return {
        "Falls without a trigger": falls - decided,
        "Triggers too many": decided - falls,
        "Triggers not received": ids - received,
        "Triggers received under another id": received - ids,
        "Falls not traced to their segment": Counter(one for one in falls if one[0] == SEGMENT) - located,
    }
