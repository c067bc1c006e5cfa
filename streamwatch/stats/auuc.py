"""Computes the gain curve, AUUC, Qini and the average treatment effect from `Summary.uplift`.

Variances are by the delta method: each statistic is a smooth function of sums per score, so an event moves
it by w * (slope * y - level) + shift, with coefficients that depend on the event's score and arm.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from streamwatch.stats.variance import INDEPENDENT, Design, Measured, bucket_freedom, design
from streamwatch.summary import Uplift
from streamwatch.summary.histogram import Flags, Floats, Integers, relative
from streamwatch.summary.uplift import UNSCORED, ArmSums, UnitSums

_STEPS = 4096  # a variance gains nothing from a finer curve

_PerArm: TypeAlias = Floats | tuple[Floats, Floats | Integers]  # control first


class GainCurve(NamedTuple):
    """A gain curve starts at (0, 0), and has one more point per score or bin of scores, highest first."""

    targeted: Floats  # k, the events so far
    gain: Floats  # G(k) = (mean treated outcome - mean control outcome) * k; 0 while an arm is missing
    scores: Floats  # the lowest score so far; one shorter, as the origin has none


class Areas(NamedTuple):
    auuc: Measured
    qini: Measured


class _Running(NamedTuple):
    """These are the sums over all steps so far, and the gain that they give."""

    weights: Floats  # [arm, step]
    outcomes: Floats
    targeted: Floats
    gain: Floats


class _Influence(NamedTuple):
    slope: Floats  # [arm, step]; negative for control
    level: Floats  # [arm, step]
    shift: Floats  # [step]


def score_steps(uplift: Uplift) -> tuple[Floats, ArmSums]:
    """Return the lowest score and the sums of each step, highest first, without the events that have no score."""
    histogram = uplift.histogram
    first = int(histogram.low[0] == UNSCORED)
    return histogram.low[first:][::-1], ArmSums.of(histogram.sums[:, first:][:, ::-1].copy())


def gain_curve(uplift: Uplift) -> GainCurve:
    scores, sums = score_steps(uplift)
    with np.errstate(all="ignore"):
        _, _, targeted, gain = _running(sums)
    return GainCurve(np.append(0.0, targeted), np.append(0.0, gain), scores)


def why_no_curve(uplift: Uplift) -> str | None:
    """Explain why `areas` gives None, if it does."""
    if not uplift.treated or not uplift.control:
        return f"there are no {'control' if uplift.treated else 'treated'} events"
    if uplift.histogram.low[0] != UNSCORED:
        return None
    control, treated = score_steps(uplift)[1].n.sum(axis=1)
    if control and treated:
        return None
    return f"no {'control ' if treated else 'treated ' if control else ''}event has an uplift score"


def areas(uplift: Uplift) -> Areas | None:
    """Measure the AUUC (the area under the gain curve over n^2) and Qini (that area above the random line)."""
    if why_no_curve(uplift):
        return None
    with np.errstate(all="ignore"):
        sums = score_steps(uplift)[1]
        _, _, targeted, gain = running = _running(sums)
        n = float(targeted[-1])
        auuc = _area(sums.n[0] + sums.n[1], gain) / (n * n)
        if len(targeted) > _STEPS:
            starts = np.unique(targeted.searchsorted(np.linspace(0, n, _STEPS, endpoint=False), "right"))
            running = _running(sums := _regrouped(sums, starts))
        values = (auuc, auuc - float(gain[-1]) / n / 2)
        measured = zip(values, _area_influences(sums, running), _area_designs(uplift), strict=True)
        return Areas(
            *(_measured(uplift, value, sums, influence, units) for value, influence, units in measured)
        )


def bare_auuc(score: Floats, treated: Flags, outcome: Floats) -> float:
    """Compute the AUUC of unweighted rows with both arms, quickly: without a summary or an interval."""
    order, ends = _ranked(score)
    treated, outcome = treated.take(order), outcome.take(order)
    # Each addition of a running sum waits for the last, so as one complex number two cost no more than one.
    both = np.empty(len(score), np.complex128)
    np.subtract(outcome, np.multiply(outcome, treated, out=both.imag), out=both.real)
    both.cumsum(out=both)
    count = treated.astype(np.int64)
    count.cumsum(out=count)
    steps = slice(None) if ends.all() else ends
    targeted, count = np.arange(1.0, len(score) + 1)[steps], count[steps]
    with np.errstate(all="ignore"):
        gain = _gain(targeted, (targeted - count, count), (both.real[steps], both.imag[steps]))
        return _area(np.diff(targeted, prepend=0.0), gain) / len(score) ** 2


def average_effect(uplift: Uplift) -> Measured | None:
    """Measure the mean treated outcome less the mean control outcome, or None while an arm is missing."""
    if not uplift.treated or not uplift.control:
        return None
    with np.errstate(all="ignore"):
        sums = ArmSums.of(uplift.histogram.sums.sum(axis=1, keepdims=True))
        influence, units = _effect_influence(sums), INDEPENDENT
        if uplift.units:
            buckets = UnitSums.of(uplift.units.sums.sum(axis=1, keepdims=True))
            units = _design(sums, influence, buckets, _leaving_out(buckets)[1])
        return _measured(uplift, _effect(sums), sums, influence, units)


def _ranked(score: Floats) -> tuple[Integers, Flags]:
    """Order the rows by descending score, and flag the places that end a run of equal scores.

    Sorting is thrice as quick as `argsort`, so each row's number takes the place of its score's last bits.
    """
    last_bits = (1 << len(score).bit_length()) - 1
    keys = relative(0.0 - score)
    keys &= ~last_bits
    keys |= np.arange(len(score))
    keys.sort()
    order = keys & last_bits
    keys -= order
    ends = np.append(keys[1:] != keys[:-1], True)
    unsure = np.flatnonzero(~(ends & np.roll(ends, 1)))  # They differ in those bits only, if at all.
    order[unsure] = order[unsure][np.argsort(-score[order[unsure]])]
    exact = score[order[unsure]]
    ends[unsure[:-1]] = exact[1:] != exact[:-1]
    return order, ends


def _effect(sums: ArmSums) -> float:
    control, treated = sums.wy.sum(axis=1) / sums.w.sum(axis=1)
    return float(treated - control)


def _running(sums: ArmSums) -> _Running:
    weights, outcomes = sums.w.cumsum(axis=1), sums.wy.cumsum(axis=1)
    targeted = weights[0] + weights[1] if sums.w is sums.n else (sums.n[0] + sums.n[1]).cumsum()
    return _Running(weights, outcomes, targeted, _gain(targeted, weights, outcomes))


def _gain(targeted: Floats, weights: _PerArm, outcomes: _PerArm) -> Floats:
    """Compute the cumulative gain G(k) from running sums."""
    gain: Floats = outcomes[1] / weights[1]
    gain -= outcomes[0] / weights[0]
    gain *= targeted
    gain[: max(arm.searchsorted(0, "right") for arm in weights)] = 0.0
    return gain


def _area(sizes: Floats, gain: Floats) -> float:
    return float(np.einsum("i,i", sizes, gain) + np.einsum("i,i", sizes[1:], gain[:-1])) / 2


def _regrouped(sums: ArmSums, starts: Integers) -> ArmSums:
    distinct = sums[:3] if sums.w is sums.n else sums
    return ArmSums.of(np.concatenate([np.add.reduceat(each, starts, axis=1) for each in distinct]))


def _onward(values: Floats) -> Floats:
    """Sum each step's value with those of all later steps."""
    sums = np.empty_like(values)  # In this order in memory, on which NumPy is several times as quick
    values[..., ::-1].cumsum(axis=-1, out=sums[..., ::-1])
    return sums


_SIGNS = np.array([[-1.0], [1.0]])


def _effect_influence(sums: ArmSums) -> _Influence:
    weights = sums.w.sum(axis=1, keepdims=True)
    slope = _SIGNS / weights
    return _Influence(slope, slope * sums.wy.sum(axis=1, keepdims=True) / weights, np.zeros(1))


def _area_influences(sums: ArmSums, running: _Running) -> tuple[_Influence, _Influence]:
    """Compute the influence functions of the AUUC and of Qini."""
    weights, outcomes, targeted, gain = running
    sizes, n = sums.n[0] + sums.n[1], targeted[-1]
    widths = (sizes + np.append(sizes[1:], 0.0)) / (2 * n * n)  # what each point's gain counts for
    inverse = 1 / weights
    inverse[:, : max(arm.searchsorted(0, "right") for arm in weights)] = 0.0  # while an arm is missing
    pull = _SIGNS * widths * targeted * inverse
    slope, level = _onward(pull), _onward(pull * outcomes * inverse)
    # An event also widens its own step, raises k at every later one, and raises n.
    shift = (gain + np.append(0.0, gain[:-1])) / (2 * n * n) + _onward(widths * gain / targeted)
    shift -= 2 * (widths * gain).sum() / n
    effect = _effect_influence(sums)
    return _Influence(slope, level, shift), _Influence(
        slope - effect.slope / 2, level - effect.level / 2, shift
    )


def _variance(sums: ArmSums, influence: _Influence) -> float:
    """Estimate a variance as the sum of every event's squared influence."""
    slope, level, shift = influence
    squares = np.vdot(slope, slope * sums.wwyy - 2 * level * sums.wwy) + np.vdot(level, level * sums.ww)
    return float(squares + (shift * (2 * (slope * sums.wy - level * sums.w) + shift * sums.n)).sum())


def _measured(uplift: Uplift, value: float, sums: ArmSums, influence: _Influence, units: Design) -> Measured:
    counts = sums.n.sum(axis=1)
    fewest, outcome = float(counts.min()), uplift.outcome
    if fewest < 2 or outcome.variance is None:
        return Measured(value, None, 0.0)
    if not outcome.variance:
        return units.measured(value, 0.0, fewest - 1)
    # With rare outcomes, an arm that happens to have few would look certain. So each arm gets the variance of
    # two more, as in Agresti and Coull's interval. `rare` is their size, and small for other outcomes.
    nearest = min(outcome.mean - outcome.low, outcome.high - outcome.mean)
    rare = outcome.squares / outcome.n / nearest if nearest > 0 else 0.0
    one_more = float(((influence.slope**2 * sums.ww).sum(axis=1) / counts).sum())
    variance = max(_variance(sums, influence), 0.0) * fewest / (fewest - 1) + 2 * rare * rare * one_more
    return units.measured(value, variance, fewest - 1)


def _area_designs(uplift: Uplift) -> list[Design]:
    """Estimate the design effects of the AUUC and of Qini, on the steps of the units' coarse histogram."""
    coarse = uplift.units
    if coarse is None or coarse.low[-1] == UNSCORED:
        return [INDEPENDENT, INDEPENDENT]
    scores, sums = score_steps(uplift)
    first = int(coarse.low[0] == UNSCORED)
    starts = len(scores) - scores[::-1].searchsorted(coarse.high[first:][::-1], "right")
    starts[0] = 0
    sums = _regrouped(sums, np.unique(starts))
    buckets = UnitSums.of(coarse.sums[:, first:][:, ::-1])
    auuc, effect = _leaving_out(buckets)
    found = zip((auuc, auuc - effect / 2), _area_influences(sums, _running(sums)), strict=True)
    return [_design(sums, influence, buckets, values) for values, influence in found]


def _leaving_out(buckets: UnitSums) -> tuple[Floats, Floats]:
    """Compute the AUUC and the average effect without each bucket in turn."""
    n, w, wy = (each.sum(axis=-2, keepdims=True) - each for each in buckets)
    weights, targeted = w.cumsum(axis=-1), n.cumsum(axis=-1)
    means = wy.cumsum(axis=-1) / weights
    effects = np.where((weights > 0).all(axis=0), means[1] - means[0], 0.0)
    gain = effects * targeted
    area = (n * gain).sum(axis=1) + (n[:, 1:] * gain[:, :-1]).sum(axis=1)
    return area / (2 * targeted[:, -1] ** 2), effects[:, -1]


def _design(sums: ArmSums, influence: _Influence, buckets: UnitSums, left_out: Floats) -> Design:
    """Estimate a design effect by the jackknife. The delta method is too low where a few units top the curve."""
    n, sizes = float(sums.n.sum()), buckets.n.sum(axis=1)
    named = sizes.sum()
    moved = (np.average(left_out, weights=sizes) - left_out) * (named - sizes) / n
    fewest = min(bucket_freedom(arm) for arm in buckets.w.sum(axis=2))
    return design(moved, sizes, _variance(sums, influence) / n, n, fewest)
