"""Messages for people, through a Slack incoming webhook."""

import asyncio
import html
import re
from dataclasses import dataclass
from typing import Any

from streamwatch.notify.http import post
from streamwatch.notify.payload import link
from streamwatch.notify.sender import Sender
from streamwatch.results import Alert, Message
from streamwatch.settings.receivers import SlackSettings
from streamwatch.times import Millis, rfc3339, to_millis

MAX_TEXT = 3000  # Slack refuses a longer text object.


@dataclass
class SlackSender(Sender):
    settings: SlackSettings
    link_base: str

    def send(self, message: Message, now: Millis) -> None:
        body = slack_message(message, self.link_base)
        asyncio.run(post(self.settings.url, self.settings.timeout, json=body)).check(now)


def slack_message(message: Message, link_base: str) -> dict[str, Any]:
    """Names come from the stream, so all that may hold one is plain text: no mention, link or markup."""
    if isinstance(message, Alert):
        title, details = f"{message.alert} {message.change}", message.description
        metrics = {one.metric for one in message.members}
    else:
        since, until = (rfc3339(to_millis(moment)) for moment in (message.data_from, message.data_to))
        title, details = "Retraining triggered", f"The decayed data runs from {since} to {until}."
        metrics = set(message.metrics)
    subject = (
        str(message.key.model if len(metrics) > 1 else message.key)
        if message.experiment
        else "the whole stream"
    )
    page = f"<{html.escape(link(message, link_base), quote=False)}|Open in streamwatch>"
    if len(page) > MAX_TEXT:
        page = f"<{link_base}|Open streamwatch>"
    return {
        "text": _escaped(f"{title}: {subject}"),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "header", "text": {"type": "plain_text", "text": title}},
            *(
                {"type": "section", "text": {"type": "plain_text", "text": _escaped(text), "emoji": False}}
                for text in (subject, message.summary, details)
                if text
            ),
            {"type": "context", "elements": [{"type": "mrkdwn", "text": page, "verbatim": True}]},
        ],
    }


def _escaped(text: str) -> str:
    escaped = html.escape(text, quote=False)
    if len(escaped) <= MAX_TEXT:
        return escaped
    return re.sub(r"&\w*$", "", escaped[: MAX_TEXT - 1]) + "…"
