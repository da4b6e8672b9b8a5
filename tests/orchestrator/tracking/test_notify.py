"""Against a webhook on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.tracking import notify
from orchestrator.tracking.notify import Notifier
from tests.waiting import free_port

FINISHED = {
    "state": "finished",
    "best": {"jem": "jem-001"},
    "trials": [{"id": "jem-001", "model": "jem", "metrics": {"val/auroc": 0.99}}],
    "headline": [{"trials": ["jem-001"], "metrics": {"test/auroc": {"value": 0.9, "low": 0.8, "high": 0.95}}}],
    "warnings": ["jem-001 gives every test image the class <!channel>."],
}


@pytest.fixture
def webhook():
    """It answers with each of its `statuses` in turn, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses, server.url = [], [], f"http://127.0.0.1:{server.server_port}/hunter2"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_end_is_posted_with_its_figures_and_users_text_as_text(webhook):
    Notifier(webhook.url, "tiny", pytest.fail).ended(FINISHED)
    (post,) = webhook.posts
    assert (post["sweep"], post["event"], post["best"]) == ("tiny", "finished", {"jem": "jem-001"})
    assert "jem-001 won; test/auroc 0.900 (0.800 to 0.950)" in post["text"]
    assert "&lt;!channel&gt;" in post["text"]
    assert set(post) == {"text", "sweep", "event", "best"}  # Slack and its like have `attachments` of another form


def test_a_workflow_of_teams_gets_an_adaptive_card_that_is_not_read_as_markdown(webhook):
    url = f"{webhook.url}/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=hush"
    Notifier(url, "tiny", pytest.fail).ended(FINISHED | {"warnings": ["The class [a](b) & <at>c</at>."]})
    (post,) = webhook.posts
    (attachment,) = post["attachments"]
    assert (post["type"], post["event"]) == ("message", "finished")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card, run = attachment["content"], {"type": "TextRun", "text": "The class [a](b) & <at>c</at>."}
    assert (card["type"], len(card["body"])) == ("AdaptiveCard", 3)
    assert card["body"][-1] == {"type": "RichTextBlock", "inlines": [run]}


def test_a_stall_is_posted_once_and_a_failure_without_its_words(webhook, monkeypatch):
    monkeypatch.setenv("JEMSWEEP_NOTIFY", webhook.url)
    notifier = Notifier(None, "tiny", pytest.fail)
    for _ in range(3):
        notifier.stalled("The store does not answer.")
    for thread in threading.enumerate():
        if thread.name == "notify":
            thread.join()
    notifier.failed(OSError("patient7.dcm"))
    assert [post["event"] for post in webhook.posts] == ["stalled", "failed"]
    assert "patient7" not in json.dumps(webhook.posts)


def test_a_message_that_fails_is_a_warning_without_the_url(webhook, monkeypatch):
    monkeypatch.setattr(notify, "TRIES", 2)
    webhook.statuses, said = [503, 200, 404], []
    for url in (webhook.url, webhook.url, f"http://127.0.0.1:{free_port()}/hunter2", "hunter2"):
        Notifier(url, "tiny", said.append).ended(FINISHED)
    assert len(webhook.posts) == 3
    causes = ["its server answered with status 404.", "its server cannot be reached.", "the URL is not valid."]
    assert [line.rpartition(": ")[2] for line in said] == causes
    assert "hunter2" not in "".join(said)
