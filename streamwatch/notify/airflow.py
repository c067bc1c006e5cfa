"""Starts one run of an Airflow 3 DAG per retraining trigger."""

import asyncio
import json
from dataclasses import dataclass

from streamwatch.notify.http import post
from streamwatch.notify.payload import message_data
from streamwatch.notify.sender import DeliveryError, Sender
from streamwatch.results import Message
from streamwatch.settings.receivers import AirflowSettings
from streamwatch.times import Millis

_ALREADY_EXISTS = 409


@dataclass
class AirflowSender(Sender):
    settings: AirflowSettings
    link_base: str

    def send(self, message: Message, now: Millis) -> None:
        run = {
            "dag_run_id": f"streamwatch-{message.id}",  # So Airflow itself turns a repeat away.
            "logical_date": None,
            "conf": message_data(message, self.link_base),
        }
        headers = {"Authorization": f"Bearer {self._token(now)}"}
        path = f"/api/v2/dags/{self.settings.dag_id}/dagRuns"
        answer = asyncio.run(post(self.settings.url, self.settings.timeout, path, json=run, headers=headers))
        if answer.status == 400:
            # Airflow's answer while the DAG's file fails to import, which its owner will mend.
            raise DeliveryError("HTTP 400 Bad Request; see whether the DAG has an import error")
        if answer.status != _ALREADY_EXISTS:
            answer.check(now)

    def _token(self, now: Millis) -> str:
        settings = self.settings
        if settings.token:
            return settings.token.get_secret_value()
        assert settings.password is not None
        login = {"username": settings.username, "password": settings.password.get_secret_value()}
        answer = asyncio.run(post(settings.url, settings.timeout, "/auth/token", json=login))
        # No failure here is the message's fault, so none refuses it.
        try:
            answer.check(now)
            return str(json.loads(answer.body)["access_token"])
        except DeliveryError as error:
            raise DeliveryError(f"login failed: {error}", error.retry_after) from None
        except (ValueError, LookupError, TypeError):
            raise DeliveryError("login failed: the answer holds no access_token") from None
