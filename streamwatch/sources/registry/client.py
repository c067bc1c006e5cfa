"""Fetches schemas from a registry's REST API.

confluent-kafka's client does not fit. It caches any JSON object with status 200, so a proxy's answer during an outage
would stand for the schema. Its cache ignores the format asked for, and it trusts certifi, not the system.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import RegistrySettings, TlsSettings
from streamwatch.sources.kafka.options import tls_context

TIMEOUT = 10
MAX_REFERENCES = 500
_NOT_FOUND = (40401, 40402, 40403)  # Subject, version, schema
# Protobuf as a compiled descriptor, in base64. A registry that does not know this gives source text.
_COMPILED = {"format": "serialized"}
_CONTEXT = re.compile(r":\.[^:]*:")  # As in the subject `:.staging:events-value`


@dataclass(frozen=True)
class Schema:
    kind: str  # AVRO, PROTOBUF or JSON
    text: str = ""
    references: dict[str, str] = field(default_factory=dict)  # By name, each after those that it refers to


class Client:
    def __init__(self, settings: RegistrySettings) -> None:
        url = httpx.URL(str(settings.url))
        password = settings.password.get_secret_value() if settings.password else url.password
        username = settings.username or url.username
        self._http = httpx.Client(
            base_url=url.copy_with(username=None, password=None),
            auth=(username, password) if username else None,
            verify=tls_context(settings.tls or TlsSettings()),
            timeout=TIMEOUT,
        )
        self._name = f"the schema registry at {self._http.base_url}"

    def schema(self, identity: int | UUID, topic: str) -> Schema | None:
        """Fetch a schema. Return None if the registry does not know it, or something that it refers to."""
        path = f"schemas/{'guids' if isinstance(identity, UUID) else 'ids'}/{identity}"
        found, query = None, {"subject": f"{topic}-value"}
        # An id is unique only within a context, which the registry finds by the subject. Where subjects are not
        # named after topics, a registry may know no such subject, or not let this user read it.
        if isinstance(identity, int):
            with suppress(InputError):
                found = self._get(path, query)
        if found is None:
            query = {}
            found = self._get(path, query)
        kind = found and found.get("schemaType", "AVRO")
        if kind == "JSON":
            return Schema("JSON")  # Such records can be read without their schema.
        options = _COMPILED if kind == "PROTOBUF" else {}
        found = self._get(path, query | options) if options else found
        if found is None:
            return None
        subject = self._subject(path, query) if query and found.get("references") else ""
        references: dict[str, str] = {}
        if not self._follow(found, subject, options, references, set()):
            return None
        return Schema(str(kind), found["schema"], references)

    def _subject(self, path: str, query: dict[str, str]) -> str:
        """Ask for a subject of a schema, which starts with its context. Not every registry tells."""
        with suppress(InputError):
            match self._request(f"{path}/versions", query | {"deleted": "true"}):
                case 200, [{"subject": str(subject)}, *_]:
                    return subject
        return ""

    def _follow(
        self,
        schema: dict[str, Any],
        subject: str,
        options: dict[str, str],
        texts: dict[str, str],
        seen: set[str],
    ) -> bool:
        for reference in schema.get("references") or ():
            if reference["name"] in seen:
                continue
            seen.add(reference["name"])
            target = reference["subject"]
            if not _CONTEXT.match(target) and (context := _CONTEXT.match(subject)):
                target = context[0] + target
            path = f"subjects/{quote(target, safe='')}/versions/{int(reference['version'])}"
            found = self._get(path, options | {"deleted": "true"})
            if (
                found is None
                or len(seen) > MAX_REFERENCES
                or not self._follow(found, target, options, texts, seen)
            ):
                return False
            texts[reference["name"]] = found["schema"]
        return True

    def _get(self, path: str, query: dict[str, str]) -> dict[str, Any] | None:
        status, body = self._request(path, query)
        if isinstance(body, dict) and status == 200 and "schema" in body:
            return body
        if isinstance(body, dict) and status == 404 and body.get("error_code") in _NOT_FOUND:
            return None
        # An older registry has no path for GUIDs, but a wrong address must not get every record rejected.
        if status in (400, 404, 422) and isinstance(self._request("schemas/types", {})[1], list):
            return None
        raise UnavailableError(f"{self._name} answered {status} without a schema; check `registry.url`")

    def _request(self, path: str, query: dict[str, str]) -> tuple[int, Any]:
        try:
            response = self._http.get(path, params=query)
        except httpx.HTTPError as error:
            raise UnavailableError(f"cannot reach {self._name}: {error or type(error).__name__}") from None
        status = response.status_code
        if status in (401, 403):
            raise InputError(
                f"{self._name} refused the credentials ({status}); check `registry.username` and "
                "`registry.password`, and that this user may read schemas"
            )
        if status >= 500 or status in (408, 429):
            raise UnavailableError(f"{self._name} answered {status}")
        try:
            return status, response.json()
        except ValueError:
            return status, None
