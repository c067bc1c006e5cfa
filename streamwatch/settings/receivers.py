"""Where alerts and retraining triggers go."""

from typing import Literal, TypeAlias

from pydantic import SecretStr

from streamwatch.settings.base import Section


class WebhookSettings(Section):
    type: Literal["webhook"]
    url: SecretStr


ReceiverSettings: TypeAlias = WebhookSettings
