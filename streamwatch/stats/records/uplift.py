"""Results about uplift scores and treatment effects. Where events have a propensity, all are weighted."""

from datetime import datetime

from pydantic import Field

from streamwatch.results import Estimate, Record


class Gain(Record):
    """The curves from (0, 0), at no more than about 200 of their points. Random is the line to the last."""

    rows: list[float] = Field(description="k: people targeted, highest score first")
    share: list[float] = Field(description="k / n")
    gain: list[float] = Field(description="G(k), in outcome units")
    qini: list[float] = Field(description="Radcliffe's Qini curve")


class Normalisations(Record):
    area: float
    area_per_row: float
    area_over_random: float
    auuc: float = Field(description="Area / n²")
    against_perfect: float | None = Field(description="scikit-uplift's `uplift_auc_score`")
    against_final_gain: float | None = Field(description="causalml's `auuc_score`")
    qini_against_perfect: float | None = Field(description="scikit-uplift's `qini_auc_score`")
    absent: dict[str, str] = Field({}, description="Why each null is undefined")


class Decile(Record):
    """Equal scores stay together, so sizes can differ and there can be fewer than ten."""

    number: int = Field(description="1 has the highest scores")
    n: int
    score_low: float
    score_high: float
    uplift: Estimate | None = Field(description="Null where an arm is missing")
    treated_share: float
    imbalanced: bool


class Deciles(Record):
    bins: list[Decile]
    inversions: list[tuple[int, int]] = Field(
        description="(i, j): j ranks lower but gains more, beyond chance"
    )
    reading: str = Field(description="On monotonicity")


class Balance(Record):
    """The share of each decile is in `Deciles`."""

    treated_share: float
    imbalanced: list[int] = Field(description="Deciles over 5 points away from it, beyond chance")
    reading: str


class Truncated(Record):
    share: float = Field(description="The top of the ranking that counts; equal scores stay together")
    auuc: Estimate = Field(description="Area up to that share / n²")
    qini: Estimate = Field(description="The same, over the random line")


class UpliftSlice(Record):
    time: datetime = Field(description="The slice's start")
    n: int
    auuc: Estimate | None
    qini: Estimate | None
    ate: Estimate | None = None


class Choice(Record):
    cost: float = Field(description="Per person treated")
    rows: int = Field(description="People to target; 0 if nobody is worth it")
    share: float
    min_score: float | None = Field(description="Target those who score at least this")
    profit: float = Field(description="In these data, so somewhat optimistic")


class Cutoff(Record):
    revenue: float = Field(description="Per unit of outcome")
    budget: float | None
    choices: list[Choice] = Field(description="One per cost")


class ModelScore(Record):
    name: str
    auuc: Estimate
    qini: Estimate


class ModelDifference(Record):
    first: str
    second: str
    auuc: Estimate = Field(description="First minus second, paired; also the difference in Qini")
    reading: str


class ModelComparison(Record):
    n: int = Field(description="Rows that every model scored")
    models: list[ModelScore] = Field(description="Highest AUUC first")
    differences: list[ModelDifference]


class Causal(Record):
    n: int
    effect: Estimate = Field(description="The doubly robust average effect")
    upper: float = Field(description="One-sided 1 - alpha bound of that average: the causal UE")
    lower: float
    naive: float = Field(description="Treated mean minus control mean, which confounding distorts")
    outcome_model: bool = Field(description="Whether outcome predictions were given")
    propensity_range: tuple[float, float]
    effective_treated: float = Field(description="Sample size that the weights leave")
    effective_control: float


class Worth(Record):
    """`at_least` is the figure to quote: the lower bound times volume times the value per point."""

    at_least: float | None
    expected: float
    at_most: float | None


class BusinessValue(Record):
    volume: float
    per_point: float
    mean: Worth | None = Field(description="Of B instead of A")
    auuc: Worth | None = Field(description="Of targeting by the model, averaged over all depths")
    qini: Worth | None = Field(description="The part of that which random targeting would not earn")
