"""How to reach Kafka and a schema registry."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FilePath, HttpUrl, SecretStr, field_validator, model_validator

from streamwatch.settings.base import Certified, Duration, OneOrMore, SettingsSection
from streamwatch.times import SECOND

_BROKER = re.compile(r"(\w+://)?(\[\S+\]|[\w.-]+)(:\d{1,5})?")
_LOGIN = {"username", "password"}
# The keys that a mechanism needs, and those that it may have. The other mechanisms need the login alone.
_SASL_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "OAUTHBEARER": (_LOGIN | {"token_url"}, {"scope", "extensions"}),
    "AWS_MSK_IAM": ({"region"}, set()),
}


class TlsSettings(Certified):
    key_password: SecretStr | None = Field(None, description="Password of that key.")
    ca_file: FilePath | None = Field(None, description="Authorities to trust; the system's if unset.")


class SaslSettings(SettingsSection):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = Field(
        description="`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`. Required."
    )
    username: str | None = Field(None, description="The user, or the OAuth client id.")
    password: SecretStr | None = Field(None, description="The password, or the OAuth client secret.")
    token_url: HttpUrl | None = Field(None, description="OAuth endpoint for the client-credentials grant.")
    scope: str | None = Field(None, description="OAuth scope.")
    extensions: dict[str, str] = Field({}, description="Sent with the OAuth token, such as `logicalCluster`.")
    region: str | None = Field(
        None, pattern=r"^[a-z0-9-]+$", description="The AWS region, for `AWS_MSK_IAM`."
    )

    @field_validator("extensions")
    @classmethod
    def _as_in_rfc_7628(cls, extensions: dict[str, str]) -> dict[str, str]:
        for name, value in extensions.items():
            if name == "auth" or not re.fullmatch("[A-Za-z]+", name):
                raise ValueError("expected names of letters alone, other than auth")
            if not re.fullmatch("[ -~]+", value):
                raise ValueError(f"{name}: expected printable ASCII text")
        return extensions

    @model_validator(mode="after")
    def _fits_the_mechanism(self) -> Self:
        needed, allowed = _SASL_KEYS.get(self.mechanism, (_LOGIN, set()))
        given = {name for name, value in self if value not in (None, {})} - {"mechanism"}
        if missing := needed - given:
            raise ValueError(f"the mechanism {self.mechanism} needs {' and '.join(sorted(missing))}")
        if unused := given - needed - allowed:
            raise ValueError(f"the mechanism {self.mechanism} takes no {' or '.join(sorted(unused))}")
        return self


class RegistrySettings(SettingsSection):
    url: HttpUrl = Field(description="Address of a Confluent-compatible schema registry. Required.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="For basic authentication.")
    tls: TlsSettings | None = None


def _one_each(servers: list[str]) -> list[str]:
    brokers = [server.strip() for entry in servers for server in entry.split(",") if server.strip()]
    if not (brokers and all(map(_BROKER.fullmatch, brokers))):
        raise ValueError("expected host:port, such as localhost:9092, or several with commas between")
    return brokers


def _once_each(topics: list[str]) -> list[str]:
    return list(dict.fromkeys(topics))


def _not_empty(name: str) -> str:
    if not name:
        raise ValueError("expected a name, such as streamwatch")
    return name


class ClusterSettings(SettingsSection):
    bootstrap_servers: Annotated[OneOrMore[str], AfterValidator(_one_each)] = Field(
        ["localhost:9092"], description="Brokers, as `host:port`."
    )
    tls: TlsSettings | None = None
    sasl: SaslSettings | None = None
    api_version: str | None = Field(
        None,
        pattern=r"^\d+(\.\d+)+$",
        description="Kafka version to assume, such as `2.3`; negotiated if unset.",
    )


class KafkaSettings(ClusterSettings):
    topics: Annotated[OneOrMore[str], AfterValidator(_once_each)] = Field(
        ["paired-events"], description="Topics to read."
    )
    group_id: Annotated[str, AfterValidator(_not_empty)] = Field(
        "streamwatch", description="The consumer group, shared by all replicas."
    )
    client: Literal["auto", "kafka-python", "librdkafka"] = Field(
        "auto", description="Has no effect, since kafka-python is the only client."
    )
    start_from: Literal["earliest", "latest"] | datetime = Field(
        "earliest", description="Where a new store starts: `earliest`, `latest` or a time."
    )
    session_timeout: Duration = Field(
        15 * SECOND, ge=SECOND, description="How long a dead replica keeps its partitions."
    )
    registry: RegistrySettings | None = None
