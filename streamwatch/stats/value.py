"""A lift is valued by its average, since the UE is a best case and would overstate it."""

from streamwatch.results import Estimate, Figures
from streamwatch.stats.records.uplift import BusinessValue, Worth
from streamwatch.stats.undefined import UndefinedError


def business_value(figures: Figures, volume: float | None, per_point: float | None) -> BusinessValue:
    """Multiply the mean lift, AUUC and Qini by `volume` events or people, and by the worth of one point.

    >>> from streamwatch.stats import pair_figures
    >>> business_value(pair_figures([0, 0], [1, 3]), volume=1000, per_point=0.5).mean.expected
    1000.0
    """
    if volume is None or per_point is None or not min(volume, per_point) > 0:
        raise UndefinedError("it needs a volume and a value per point, both above 0")
    mean = figures.ate if figures.main == "ate" else figures.mean
    if not (mean or figures.auuc):
        raise UndefinedError("there is no mean lift and no AUUC")
    scale = volume * per_point

    def worth(lift: Estimate | None) -> Worth | None:
        if lift is None:
            return None
        low, high = (None if side is None else side * scale for side in (lift.low, lift.high))
        return Worth(at_least=low, expected=lift.value * scale, at_most=high)

    return BusinessValue(
        volume=volume,
        per_point=per_point,
        mean=worth(mean),
        auuc=worth(figures.auuc),
        qini=worth(figures.qini),
    )
