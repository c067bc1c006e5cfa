"""A message as programs receive it."""

import json
from typing import Any
from urllib.parse import quote, urlencode

from streamwatch.results import Alert, Message

CLOUDEVENTS_JSON = "application/cloudevents+json"


def link(message: Message, base: str) -> str:
    """Give the address of the dashboard's page for the message's series."""
    page = f"series?{urlencode(message.key.names, quote_via=quote)}" if message.experiment else ""
    return f"{base.rstrip('/')}/{page}"


def message_data(message: Message, link_base: str) -> dict[str, Any]:
    return {**message.model_dump(mode="json"), "link": link(message, link_base)}


def event_id(message: Message) -> str:
    """Give the id that receivers drop repeats by. An alert keeps its id when it resolves, but that is another event."""
    return f"{message.id}-{message.state}" if isinstance(message, Alert) else message.id


def cloud_event(message: Message, link_base: str) -> bytes:
    """Encode a message as a CloudEvent in structured mode."""
    data = message_data(message, link_base)
    event = {
        "specversion": "1.0",
        "id": event_id(message),
        "source": "streamwatch",  # Not the address: it must be the same on every replica.
        "type": f"streamwatch.alert.{message.state}" if isinstance(message, Alert) else "streamwatch.retrain",
        "time": data["time"],
        "datacontenttype": "application/json",
        "data": data,
    }
    if message.experiment:
        event["subject"] = quote(str(message.key), safe="/@")  # Attributes may hold no control characters.
    return json.dumps(event).encode()
