"""How to reach Kafka and a schema registry."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FilePath, HttpUrl, SecretStr, model_validator

from streamwatch.settings.base import Certified, Duration, OneOrMore, SettingsSection
from streamwatch.times import SECOND

_BROKER = re.compile(r"(\w+://)?(\[\S+\]|[\w.-]+)(:\d{1,5})?")


class TlsSettings(Certified):
    key_password: SecretStr | None = Field(None, description="Password of that key.")
    ca_file: FilePath | None = Field(None, description="Authorities to trust; the system's if unset.")


class SaslSettings(SettingsSection):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        description="`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` or `OAUTHBEARER`. Required."
    )
    username: str = Field(description="The user, or the OAuth client id. Required.")
    password: SecretStr = Field(description="The password, or the OAuth client secret. Required.")
    token_url: HttpUrl | None = Field(None, description="OAuth endpoint for the client-credentials grant.")
    scope: str | None = Field(None, description="OAuth scope.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.mechanism == "OAUTHBEARER") != (self.token_url is not None):
            raise ValueError("token_url goes with the mechanism OAUTHBEARER, which needs it")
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
