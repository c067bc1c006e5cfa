import html
import re

from streamwatch.notify.slack import MAX_TEXT, SlackSender, slack_message
from tests.notify.messages import AWKWARD_NAME, BASE, NOW, alert, receiver_settings, trigger


def texts(body):
    blocks = body["blocks"]
    return [block["text"] for block in blocks if "text" in block] + blocks[-1]["elements"]


def test_an_alert_explains_itself_and_links_to_its_series(receiver):
    sender = SlackSender(receiver_settings("slack", url=receiver.url), BASE)
    sender.send(alert(description="B fell; A held."), NOW)
    [body] = receiver.accepted()
    assert [text["text"] for text in texts(body)] == [
        "UEDecay firing",
        "ranker/ndcg@v7",
        "The UE fell.",
        "B fell; A held.",
        f"<{BASE}/series?experiment=ranker&amp;metric=ndcg&amp;version=v7|Open in streamwatch>",
    ]


def test_a_trigger_gives_its_data_range():
    assert "from 2023-11-14T22:13:20Z to" in texts(slack_message(trigger(), BASE))[3]["text"]


def test_a_name_is_never_a_mention_a_link_or_markup():
    body = slack_message(alert(experiment=AWKWARD_NAME, summary=AWKWARD_NAME, description=AWKWARD_NAME), BASE)
    _, *named, link = texts(body)
    assert body["mrkdwn"] is False
    assert {text["type"] for text in named} == {"plain_text"}
    for text in (body["text"], *(text["text"] for text in named)):
        assert not re.search("[<>]", text)
        assert AWKWARD_NAME in html.unescape(text)
    assert re.fullmatch(r"<[^<>|*\s]+\|Open in streamwatch>", link["text"])


def test_long_texts_are_cut_to_what_slack_takes():
    message = alert(description="x" + "&" * 5000, experiment="译" * 200, version="译" * 200)
    *_, description, link = (text["text"] for text in texts(slack_message(message, BASE)))
    assert description.endswith("&amp;…")
    assert max(len(description), len(link)) <= MAX_TEXT
