"""The top level of the configuration."""

import hashlib
import json
from functools import cached_property
from typing import Any, Self, get_args

from pydantic import Field, HttpUrl, PositiveInt, SecretStr, field_validator, model_validator

from streamwatch.errors import InputError
from streamwatch.series import SeriesKey
from streamwatch.settings.base import ByName, Certified, Duration, SettingsSection
from streamwatch.settings.experiment import ExperimentRules, Rules
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.settings.mapping import Mapping, NumberField, PredictionField, TextField, unshadowed
from streamwatch.settings.receivers import Receivers
from streamwatch.times import DAY, HOUR, MINUTE, SECOND, Millis

EVENT_FIELDS: tuple[str, ...] = (*get_args(TextField), "timestamp", *get_args(NumberField))
# These may be segments instead, where there are no predictions.
_OF_PREDICTIONS = {*get_args(PredictionField), "label", "challenger"}
MAX_WINDOW_INTERVALS = 2016
CONNECTIONS = {"source", "store", "http", "notify"}  # The sections that can hold secrets


class SourceSettings(SettingsSection):
    kafka: KafkaSettings


class HttpSettings(Certified):
    token: SecretStr | None = Field(None, description="Needed, off loopback, for raw rows and for changes.")
    public_url: HttpUrl | None = Field(None, description="Base of the links in alerts; `listen` if unset.")

    @field_validator("token")
    @classmethod
    def _as_a_header_carries_it(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if len(text) < 16:
            raise ValueError("expected at least 16 characters, such as `openssl rand -hex 24` prints")
        return SecretStr(text)


class DuplicateSettings(SettingsSection):
    within: Duration = Field(
        HOUR, description="A repeat this close in event time is a duplicate; 0 keeps all."
    )
    remember: PositiveInt = Field(2_000_000, description="How many recent ids a replica remembers, at least.")


class Limits(SettingsSection):
    series: PositiveInt = Field(5000, description="The most series in all.")
    series_per_experiment: PositiveInt = Field(200, description="The most series of one experiment.")
    record_bytes: PositiveInt = Field(1 << 20, description="The largest record, in bytes.")
    pending: PositiveInt = Field(
        200_000_000,
        description="The most rows that may wait for a join. As many outcomes and labels may be kept.",
    )
    pending_per_series: PositiveInt = Field(
        50_000_000, description="The most rows of one series that may wait for a join."
    )
    clock_skew: Duration = Field(5 * MINUTE, description="How far ahead of the clock an event may be.")
    lag: Duration = Field(
        5 * MINUTE,
        description="Time behind the topics that raises `ConsumerLag`; also the longest wait for a slow producer.",
    )


class Retention(SettingsSection):
    evaluations: PositiveInt = Field(10_000, description="Evaluations kept per series.")
    windows: int = Field(168, ge=2, description="How many windows back a series keeps its summaries.")
    idle_series: Duration = Field(
        7 * DAY, gt=0, description="Silence after which a series is forgotten, unless ended."
    )
    dead_letters: PositiveInt = Field(1000, description="Rejected records kept per reason.")
    audit_entries: PositiveInt = Field(1_000_000, description="Entries kept in the audit log.")


class Settings(SettingsSection):
    source: SourceSettings | None = None
    store: SecretStr = Field(
        SecretStr("sqlite:///streamwatch.db"),
        description="`sqlite:///FILE`, or `postgresql://USER:PASSWORD@HOST/DATABASE`.",
    )
    listen: str = Field("127.0.0.1:9753", description="Address of the HTTP server.")
    http: HttpSettings = HttpSettings()
    evaluate_every: Duration = Field(
        5 * MINUTE, ge=SECOND, description="Length of an interval of event time."
    )
    window: Duration = Field(
        HOUR, description="What a result covers; a whole number of intervals, 12 if unset."
    )
    grace: Duration = Field(30 * SECOND, description="How long an interval stays open for stragglers.")
    pair_wait: Duration = Field(
        5 * MINUTE,
        description="How long, in event time, a half waits for the other; `report` on files has no such limit.",
    )
    reservoir: int = Field(2048, ge=50, le=100_000, description="Rows sampled per series and interval.")
    segments: list[str] = Field([], max_length=16, description="Fields to break results down by.")
    segment_metrics: bool = Field(False, description="Export Prometheus series for each watched segment.")
    mappings: list[Mapping] = []
    duplicates: DuplicateSettings = DuplicateSettings()
    defaults: Rules = Rules()
    experiments: ByName[ExperimentRules] = {}
    notify: Receivers = []
    limits: Limits = Limits()
    retention: Retention = Retention()

    @field_validator("mappings")
    @classmethod
    def _each_gets_its_records(cls, mappings: list[Mapping]) -> list[Mapping]:
        return unshadowed(mappings)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if "/" in host or not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError("expected host:port, such as 127.0.0.1:9753")
        return listen

    @model_validator(mode="after")
    def _whole_intervals(self) -> Self:
        intervals, rest = divmod(self.window, self.evaluate_every)
        if "window" not in self.model_fields_set:
            self.__dict__["window"] = 12 * self.evaluate_every  # The model is frozen.
        elif rest or not 1 <= intervals <= MAX_WINDOW_INTERVALS:
            raise ValueError(
                f"window: expected 1 to {MAX_WINDOW_INTERVALS} whole intervals of evaluate_every"
            )
        return self

    @model_validator(mode="after")
    def _known_fields(self) -> Self:
        if clash := set(self.segments) & set(EVENT_FIELDS) - (set() if self.has_losses else _OF_PREDICTIONS):
            raise ValueError(f"segments: {min(clash)} is an event field; map it to another name")
        for index, mapping in enumerate(self.mappings):
            named = {name for part in (mapping, *mapping.each) for name in (*part.fields, *part.constants)}
            if unknown := named - {*EVENT_FIELDS, *self.segments}:
                raise ValueError(
                    f"mappings.{index}: {min(unknown)} is not listed in segments, "
                    f"nor an event field ({', '.join(EVENT_FIELDS)})"
                )
        return self

    @model_validator(mode="after")
    def _topics_to_write(self) -> Self:
        source = self.source.kafka if self.source else None
        for index, receiver in enumerate(self.notify):
            if receiver.type != "kafka":
                continue
            if (cluster := receiver.cluster or source) is None:
                raise ValueError(f"notify.{index}: needs a `cluster`, since there is no Kafka source")
            if (
                source
                and cluster.bootstrap_servers == source.bootstrap_servers
                and receiver.topic in source.topics
            ):
                raise ValueError(
                    f"notify.{index}.topic: {receiver.topic} is read for events; send messages to another topic"
                )
        return self

    @model_validator(mode="after")
    def _rules_combine(self) -> Self:
        # A clash between layers has to fail at load time too.
        decays = [rules.decay for rules in (self.defaults, *self._rules.values())]
        if any(one.thresholds.given for one in decays) and all(one.rule != "threshold" for one in decays):
            raise ValueError("decay.thresholds: nothing reads them without `decay.rule: threshold`")
        return self

    @property
    def kafka(self) -> KafkaSettings:
        if self.source is None:
            raise InputError("source: expected a `kafka` section, such as {kafka: {topics: [paired-events]}}")
        return self.source.kafka

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @cached_property
    def digest(self) -> str:
        """Identifies this configuration in the audit log. Secrets enter only as their masks."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def mappings_text(self) -> str:
        """The mappings as the store records them, for `with_mappings`."""
        return json.dumps([one.model_dump(mode="json", exclude_unset=True) for one in self.mappings])

    def with_mappings(self, text: str) -> Self:
        return self.model_copy(update={"mappings": [Mapping.model_validate(one) for one in json.loads(text)]})

    @cached_property
    def longest_attribution(self) -> Millis:
        return max(rules.attribution for rules in (self.defaults, *self._rules.values()))

    @property
    def shortest_silence(self) -> Millis:
        """The wall time without more rows after which a burst of them is taken to be complete."""
        return max(min(self.limits.lag, self.evaluate_every), self.grace)

    @property
    def has_losses(self) -> bool:
        return any(rules.loss for rules in (self.defaults, *self._rules.values()))

    def rules(self, series: SeriesKey) -> Rules:
        """Return the rules of a series. Those of a loss say which way is better, whatever is configured."""
        by_name, experiment, loss = self._rules, series.experiment, series.loss
        target = series.target if loss or series.is_disagreement else series.metric
        rules = by_name.get((experiment, series.metric)) or by_name.get((experiment, target))
        rules = rules or by_name.get((experiment,)) or self.defaults
        return rules.of_losses.get(loss, rules) if loss else rules

    def losses(self, series: SeriesKey) -> list[SeriesKey]:
        """List the series that the predictions of a series of disagreement are judged in. Other series have none."""
        return [*map(series.sibling, self.rules(series).of_losses)] if series.is_disagreement else []

    @cached_property
    def _rules(self) -> dict[tuple[str, ...], Rules]:
        rules: dict[tuple[str, ...], Rules] = {}
        for name, experiment in self.experiments.items():
            rules[name,] = _refined(self.defaults, experiment)
            for metric, layer in experiment.metrics.items():
                target = SeriesKey(name, metric).target if SeriesKey(name, metric).loss else metric
                below = _refined(rules[name,], experiment.metrics.get(target, layer))
                rules[name, metric] = _refined(below, layer)
        return rules


def _refined(base: Rules, layer: Rules) -> Rules:
    given = layer.model_dump(exclude_unset=True, exclude={"metrics"})
    return Rules.model_validate(overlay(base.model_dump(exclude_unset=True), given))


def overlay(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with the values of `layer`, section by section."""
    merged = dict(base)
    for key, value in layer.items():
        below = base.get(key)
        merged[key] = overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged
