"""Sends messages over HTTP, as CloudEvents that are signed as Standard Webhooks."""

import asyncio
from dataclasses import dataclass

from standardwebhooks import Webhook

from streamwatch.notify.http import post, revealed
from streamwatch.notify.payload import CLOUDEVENTS_JSON, cloud_event, event_id
from streamwatch.notify.sender import Sender
from streamwatch.results import Message
from streamwatch.settings.receivers import WebhookSettings
from streamwatch.times import SECOND, Millis, to_datetime


@dataclass
class WebhookSender(Sender):
    settings: WebhookSettings
    link_base: str

    def send(self, message: Message, now: Millis) -> None:
        body = cloud_event(message, self.link_base)
        headers = {
            "content-type": CLOUDEVENTS_JSON,
            **revealed(self.settings.headers),
            "webhook-id": event_id(message),
            "webhook-timestamp": str(now // SECOND),
        }
        if self.settings.secret:
            signer = Webhook(self.settings.secret.get_secret_value())
            headers["webhook-signature"] = signer.sign(event_id(message), to_datetime(now), body.decode())
        asyncio.run(post(self.settings.url, self.settings.timeout, content=body, headers=headers)).check(now)
