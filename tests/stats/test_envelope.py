import numpy as np
import pytest
from scipy.stats import binom

from streamwatch import stats


def noisy(n, seed=0, curve=lambda a: a, noise=0.05):
    rng = np.random.default_rng(seed)
    a = rng.random(n)
    return a, curve(a) + rng.normal(0, noise, n)


def kinds(envelope):
    return {reading.kind for reading in envelope.readings}


@pytest.mark.parametrize("bandwidth", [None, 0.1])
def test_each_point_is_the_quantile_of_its_window(bandwidth):
    a, b = noisy(2000)
    found = stats.envelope_curve(a, b, bounds=(-1, 2), bandwidth=bandwidth)
    assert found.half_width == pytest.approx(bandwidth or 3 * np.sqrt(np.log(2000) / 2000))
    for point in found.points:
        distances = np.abs(a - point.x)
        even = max(min(point.x - a.min(), a.max() - point.x), np.sort(distances)[43])  # 44 is √2000
        near = b[distances <= (bandwidth or min(found.half_width, even))]
        assert point.n == len(near)
        assert point.upper.value == np.quantile(near, 0.9, method="inverted_cdf")
        assert point.lower.value == np.quantile(near, 1 - 0.9, method="inverted_cdf")


def test_a_rising_curve_keeps_to_the_truth_at_its_ends():
    first, last = np.mean(
        [
            (points[0].upper.value - points[0].x, points[-1].lower.value - points[-1].x)
            for points in (stats.envelope_curve(*noisy(500, seed, noise=0.02)).points for seed in range(5))
        ],
        axis=0,
    )
    # The true distance is 0.026. The window of 22 pairs adds half its width of 0.044, and a full one would add 0.08.
    assert (first, -last) == pytest.approx((0.026, 0.026), abs=0.035)


def test_the_top_score_is_in_the_last_bin_and_a_thin_bin_borrows():
    a = np.concatenate([np.linspace(0, 0.3, 60), np.ones(10)])
    found = stats.envelope_curve(a, a, bins=0.16)
    assert [point.n for point in found.points] == [32, 28, 0, 0, 0, 0, 10]
    assert [point.thin for point in found.points] == [False, False, True, True, True, True, False]
    assert [point.upper.value for point in found.points[2:]] == [0.3, 0.3, 1, 1, 1]
    assert found.points[2].lower.value == a[55]  # the fifth nearest


def test_few_pairs_give_no_curve():
    with pytest.raises(stats.UndefinedError, match="needs 50 pairs, and there are 49"):
        stats.envelope_curve(*noisy(49))


@pytest.mark.parametrize("copies", [1, 10])
def test_the_band_covers_the_true_curve(copies):
    covered = []
    for seed in range(40):
        a, b = noisy(2000, seed, lambda a: 0.5, 0.1)
        unit = np.arange(2000).repeat(copies) + 2000 * seed if copies > 1 else None
        points = stats.envelope_curve(
            a.repeat(copies), b.repeat(copies), unit=unit, bins=0.1, bounds=(0, 1)
        ).points
        covered += [point.upper.low <= 0.5 + 0.1 * 1.28155 <= point.upper.high for point in points]
    assert 0.93 <= np.mean(covered) <= 0.995


def test_noise_alone_reads_as_no_dip_no_slope_and_no_gain():
    for seed in range(15):
        found = stats.envelope_curve(*noisy(8000, seed, noise=0.1))
        assert kinds(found) == {"above"}
        assert all("does not show that B is better" in reading.text for reading in found.readings)


def test_a_level_curve_seldom_has_a_dip():
    dips = sum("dip" in kinds(stats.envelope_curve(*noisy(4000, seed, lambda a: 0.5))) for seed in range(30))
    assert dips <= binom.ppf(0.95, 30, 0.05)


def test_a_planted_dip_is_found_with_its_segment():
    a, b = noisy(20_000, curve=lambda a: a - 0.3 * (np.abs(a - 0.6) < 0.07))
    device = np.where(
        np.random.default_rng(1).random(len(a)) < 0.2 + 0.5 * (np.abs(a - 0.6) < 0.07), "tv", "web"
    )
    (dip,) = (r for r in stats.envelope_curve(a, b, segments={"device": device}).readings if r.kind == "dip")
    assert 0.53 <= dip.start < dip.end <= 0.67
    assert [segment.value for segment in dip.segments] == ["tv"]
    assert "device = tv" in dip.text


def test_unrelated_segments_are_seldom_named():
    named = 0
    for seed in range(20):
        a, b = noisy(1000, seed, lambda a: a - 0.8 * (np.abs(a - 0.6) < 0.15))
        labels = np.random.default_rng(seed + 99).integers(0, 15, 1000)
        found = stats.envelope_curve(
            a.repeat(5), b.repeat(5), unit=np.arange(1000).repeat(5), segments={"x": labels.repeat(5)}
        )
        named += next(bool(reading.segments) for reading in found.readings if reading.kind == "dip")
    assert named <= binom.ppf(0.95, 20, 0.05)


@pytest.mark.parametrize(
    ("curve", "higher_is_better", "kind", "words"),
    [
        (lambda a: 2 * a, True, "steep", "above 1"),
        (lambda a: 0.4 + a / 5, True, "flat", "below 0.5"),
        (lambda a: a - 0.3, True, "below", "B is worse in at least 90%"),
        (lambda a: a - 0.3, False, "below", "B is better in at least 90%"),
        (lambda a: a + 0.3, True, "above", "B is better in at least 90%"),
    ],
)
def test_planted_shapes_are_read(curve, higher_is_better, kind, words):
    found = stats.envelope_curve(*noisy(10_000, curve=curve), higher_is_better=higher_is_better)
    assert any(reading.kind == kind and words in reading.text for reading in found.readings)


def test_an_uncertain_a_score_gives_the_median_curve_over_draws():
    a, b = noisy(10_000, noise=0)
    point = stats.envelope_curve(a, b, bandwidth=0.01, score_a_error=0.1).points[30]
    assert point.upper.value == pytest.approx(point.x + 0.08, abs=0.005)  # 90% of the way through +-0.1


def test_segment_curves_have_their_mean_and_spread():
    a, b = noisy(4000, noise=0)
    shifted = np.arange(4000) % 2
    (found,) = stats.envelope_curve(a, b + shifted, segments={"s": shifted}, segment_curves=True).by_segment
    low, high = (curve.upper[30] for curve in found.curves)
    assert high - low == pytest.approx(1, abs=0.02)
    assert (found.mean[30], found.spread[30]) == pytest.approx(((low + high) / 2, (high - low) / 2**0.5))
