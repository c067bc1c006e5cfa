"""The statistics of uplift models and treatments, from arrays or a data frame."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamwatch.errors import InputError
from streamwatch.events.batch import Events
from streamwatch.results import Figures
from streamwatch.settings.experiment import Rules
from streamwatch.settings.faults import validated
from streamwatch.settings.value import ValueSettings
from streamwatch.stats.auuc import bare_auuc
from streamwatch.stats.causal import doubly_robust
from streamwatch.stats.columns import Column, checked, is_frame, names_of
from streamwatch.stats.comparison import compare
from streamwatch.stats.deciles import deciles_and_balance, truncated
from streamwatch.stats.figures import figures
from streamwatch.stats.gain import cutoffs, normalisations, thinned_curves
from streamwatch.stats.records.uplift import (
    Balance,
    Causal,
    Cutoff,
    Deciles,
    Gain,
    ModelComparison,
    Normalisations,
    Truncated,
)
from streamwatch.stats.undefined import UndefinedError
from streamwatch.summary import summarize


class Ranking:
    """A ranking sorts people by uplift score once, for the uplift curve and all that is read from it.

    >>> ranking = Ranking([2, 2, 1, 1] * 50, treatment=[1, 0, 1, 0] * 50, outcome=[1, 0, 0, 0] * 50)
    >>> ranking.figures().auuc.value, ranking.cutoff(revenue=10, cost=1).choices[0].share
    (0.375, 0.5)
    """

    def __init__(
        self,
        uplift_score: Column,
        treatment: Column = None,
        outcome: Column = None,
        *,
        propensity: Column = None,
        unit: Column = None,
        confidence: float = 0.95,
    ) -> None:
        self._rules = validated(Rules, {"confidence": confidence})
        rows = checked(
            {"uplift_score": uplift_score, "treatment": treatment, "outcome": outcome},
            {"propensity": propensity, "unit": unit},
        )
        self._summary = summarize(Events(uplift=rows), exact=True, reservoir=0)
        assert self._summary.uplift  # there is a row
        self._uplift = self._summary.uplift

    def figures(self) -> Figures:
        """Estimate the AUUC, the Qini coefficient and the average treatment effect, with intervals."""
        return figures(self._summary, self._rules)

    def curves(self) -> Gain:
        return thinned_curves(self._uplift)

    def normalisations(self) -> Normalisations:
        return normalisations(self._uplift)

    def deciles(self) -> Deciles:
        return deciles_and_balance(self._uplift, self._rules.confidence)[0]

    def balance(self) -> Balance:
        return deciles_and_balance(self._uplift, self._rules.confidence)[1]

    def truncated(self, share: float = 0.3) -> Truncated:
        if not 0 < share <= 1:
            raise InputError("share: expected a number above 0, up to 1")
        return truncated(self._uplift, share, self._rules.confidence)

    def cutoff(
        self, revenue: float, cost: float | Sequence[float] | None = None, budget: float | None = None
    ) -> Cutoff:
        """Find the most profitable number of people to treat, at each cost per person."""
        if not 0 < revenue < float("inf"):
            raise InputError("revenue: expected a number above 0")
        costs = getattr(cost, "tolist", lambda: cost)()
        money = validated(ValueSettings, {"cost": costs, "budget": budget})
        return cutoffs(self._uplift, revenue, money.cost, money.budget)


def auuc_value(uplift_score: Column, treatment: Column = None, outcome: Column = None) -> float:
    """Compute only the area under the uplift curve (AUUC), for loops. `Ranking` has intervals.

    A data frame's `propensity` column is used as `Ranking` uses it, and no more quickly.

    >>> auuc_value([2, 2, 1, 1], treatment=[1, 0, 1, 0], outcome=[1, 0, 0, 0])
    0.375
    """
    rows = checked(
        {"uplift_score": uplift_score, "treatment": treatment, "outcome": outcome}, {"propensity": None}
    )
    if rows["treatment"].all() or not rows["treatment"].any():
        raise UndefinedError("the AUUC needs both treated and control rows")
    if "propensity" in rows.columns:
        weighted = Ranking(rows).figures()
        if not weighted.auuc:
            raise UndefinedError(weighted.absent["auuc"])
        return weighted.auuc.value
    return bare_auuc(*(column.to_numpy() for column in rows))


def compare_models(
    scores: Mapping[str, Column] | Any,
    treatment: Column,
    outcome: Column,
    *,
    propensity: Column = None,
    unit: Column = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> ModelComparison:
    """Compare the AUUCs of uplift models on the same people, from one column of scores per model.

    >>> scores = {"old": [1, 1, 2, 2] * 50, "new": [2, 2, 1, 1] * 50}
    >>> [one.name for one in compare_models(scores, [1, 0, 1, 0] * 50, [1, 0, 0, 0] * 50).models]
    ['new', 'old']
    """
    if not is_frame(scores):
        raise InputError("expected a data frame or a dict, with a column of scores per model")
    columns = {name: f"scores of {name}" for name in names_of(scores)}
    rows = checked(
        {"treatment": treatment, "outcome": outcome} | {columns[name]: scores[name] for name in columns},
        {"propensity": propensity, "unit": unit},
    )
    named = {str(name): column for name, column in columns.items()}
    return compare(rows, named, validated(Rules, {"confidence": confidence}).confidence, seed)


def causal_effect(
    treatment: Column,
    outcome: Column = None,
    propensity: Column = None,
    *,
    predicted_control: Column = None,
    predicted_treated: Column = None,
    unit: Column = None,
    alpha: float = 0.05,
    confidence: float = 0.95,
) -> Causal:
    """Estimate the average treatment effect by augmented inverse propensity weighting (doubly robust).

    It raises `UndefinedError` where the arms overlap too little.

    >>> causal_effect([1, 0] * 100, outcome=[4, 1, 2, 1] * 50, propensity=[0.5] * 200).effect.value
    2.0
    """
    rules = validated(Rules, {"alpha": alpha, "confidence": confidence})
    rows = checked(
        {"treatment": treatment, "outcome": outcome, "propensity": propensity},
        {"predicted_control": predicted_control, "predicted_treated": predicted_treated, "unit": unit},
    )
    return doubly_robust(rows, rules.alpha, rules.confidence)
