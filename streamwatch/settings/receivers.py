"""Where alerts and retraining triggers go."""

import base64
import hashlib
import json
import re
from collections import Counter
from typing import Annotated, ClassVar, Literal, Protocol, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, HttpUrl, SecretStr, model_validator

from streamwatch.series import fits_pattern
from streamwatch.settings.base import Duration, OneOrMore, SettingsSection
from streamwatch.settings.kafka import ClusterSettings
from streamwatch.times import MINUTE, SECOND

MessageKind: TypeAlias = Literal["alerts", "triggers"]


class _Message(Protocol):
    @property
    def type(self) -> str: ...
    @property
    def experiment(self) -> str: ...


def _http_url(url: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(HttpUrl(url.get_secret_value())))
    except ValueError:
        raise ValueError("expected a URL that starts with http:// or https://") from None


def _header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("expected one line of ASCII text")
    return SecretStr(text)


def _signing_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    try:
        key = base64.b64decode(text.removeprefix("whsec_").rstrip("=") + "==")
    except ValueError:
        key = b""
    if len(key) < 24 or not re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]+=*", text):
        raise ValueError("expected 24 bytes or more in base64, such as `openssl rand -base64 32` prints")
    return SecretStr(text)


SecretUrl = Annotated[SecretStr, AfterValidator(_http_url)]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]
Headers = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], HeaderValue]


def _without_login(url: SecretStr) -> str:
    parts = urlsplit(url.get_secret_value())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


class _Receiver(SettingsSection):
    groups_alerts: ClassVar[bool] = False  # If so it gets every alert, and else one message for an incident.

    type: str
    name: str = Field(
        "",
        pattern=r"^[A-Za-z0-9_.-]{0,64}$",
        description="Names its queue, log lines and metrics; the type and a hash of the address if unset.",
    )
    experiments: OneOrMore[str] = Field(
        ["*"], description="Whose messages it gets; `*` matches any text, and alone the whole stream too."
    )
    timeout: Duration = Field(10 * SECOND, gt=0, le=5 * MINUTE, description="Limit of one whole request.")

    def wants(self, message: _Message) -> bool:
        kind = "alerts" if message.type == "alert" else "triggers"
        return kind in self._kinds() and any(
            fits_pattern(message.experiment, pattern) for pattern in self.experiments
        )

    def _kinds(self) -> list[MessageKind]:
        raise NotImplementedError

    def _address(self) -> list[str]:
        raise NotImplementedError

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not self.name:
            digest = hashlib.sha256(json.dumps(self._address()).encode()).hexdigest()
            self.__dict__["name"] = f"{self.type}-{digest[:8]}"  # The model is frozen.
        return self


class _AnyKindReceiver(_Receiver):
    send: OneOrMore[MessageKind] = Field(["alerts", "triggers"], description="`alerts`, `triggers` or both.")

    def _kinds(self) -> list[MessageKind]:
        return self.send


class WebhookSettings(_AnyKindReceiver):
    type: Literal["webhook"] = Field(description="CloudEvents over HTTP.")
    url: SecretUrl = Field(description="Where to POST. Required.")
    secret: Annotated[SecretStr, AfterValidator(_signing_secret)] | None = Field(
        None, description="Standard Webhooks signing secret: base64, with or without `whsec_`."
    )
    headers: Headers = Field({}, description="Extra headers, such as `Authorization`.")

    def _address(self) -> list[str]:
        return [_without_login(self.url)]


class SlackSettings(_AnyKindReceiver):
    type: Literal["slack"] = Field(description="Messages in a Slack channel.")
    url: SecretUrl = Field(description="The channel's incoming webhook. Required.")
    send: OneOrMore[MessageKind] = Field(["alerts"], description="`alerts`, `triggers` or both.")

    def _address(self) -> list[str]:
        return [_without_login(self.url)]


class AlertmanagerSettings(_Receiver):
    groups_alerts = True

    type: Literal["alertmanager"] = Field(description="Alerts pushed to Alertmanager.")
    url: OneOrMore[SecretUrl] = Field(description="Base address of each cluster member. Required.")
    labels: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str] = Field(
        {}, description="Extra labels for routing, such as `team`."
    )
    headers: Headers = Field({}, description="Extra headers, such as `Authorization`.")
    resend_every: Duration = Field(
        MINUTE, ge=SECOND, description="How often open alerts are sent again; each lasts 15 times this."
    )

    def _kinds(self) -> list[MessageKind]:
        return ["alerts"]

    def _address(self) -> list[str]:
        return sorted(map(_without_login, self.url))


class TopicSettings(_AnyKindReceiver):
    type: Literal["kafka"] = Field(description="CloudEvents in a Kafka topic.")
    topic: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,249}$", description="Topic to write. Required.")
    cluster: ClusterSettings | None = Field(None, description="The source's cluster if unset.")

    def _address(self) -> list[str]:
        return [self.topic, *sorted(self.cluster.bootstrap_servers if self.cluster else [])]


class AirflowSettings(_Receiver):
    type: Literal["airflow"] = Field(description="One run of an Airflow 3 DAG per retraining trigger.")
    url: SecretUrl = Field(description="Base address of Airflow's API server. Required.")
    dag_id: str = Field(pattern=r"^\w[\w.-]*$", description="The DAG to run. Required.")
    username: str | None = Field(None, description="Logs in before each trigger, since tokens expire.")
    password: SecretStr | None = Field(None, description="That user's password.")
    token: HeaderValue | None = Field(None, description="A bearer token, in place of a login.")

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if (self.username is None) != (self.password is None) or (self.token is None) == (not self.username):
            raise ValueError("expected either username and password, or token")
        return self

    def _kinds(self) -> list[MessageKind]:
        return ["triggers"]

    def _address(self) -> list[str]:
        return [_without_login(self.url), self.dag_id]


ReceiverSettings: TypeAlias = Annotated[
    WebhookSettings | SlackSettings | AlertmanagerSettings | TopicSettings | AirflowSettings,
    Field(discriminator="type"),
]


def _distinct(receivers: list[ReceiverSettings]) -> list[ReceiverSettings]:
    for name, count in Counter(receiver.name for receiver in receivers).items():
        if count > 1:
            raise ValueError(f"{count} receivers are called {name}; give each a `name` of its own")
    return receivers


Receivers: TypeAlias = Annotated[list[ReceiverSettings], AfterValidator(_distinct)]
