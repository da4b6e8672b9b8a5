"""Posts a message to a webhook when a sweep ends, fails or stalls.

Whoever has the URL can post to the channel. So it is never shown, nor is any error text that might hold it.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.search.headline import spelt
from orchestrator.tracking.location import without_secrets

VARIABLE = "JEMSWEEP_NOTIFY"
TIMEOUT = 10.0  # seconds for one try
TRIES = 3
# Seconds for which a cause of stalls is not posted again, after its first, second, third and later posts in an hour.
QUIET = (15.0, 60.0, 300.0, 1800.0)
MAX_TEXT = 3000  # characters, which Slack and Teams both show
TEAMS_WORKFLOW = re.compile(r"/triggers/[^/]+/paths/invoke")  # in its URL, whichever of Microsoft's hosts that names
CARD_SCHEMA = "http://adaptivecards.io/schemas/adaptive-card.json"


def webhook(url: str | None) -> str | None:
    """The sweep's own URL, or else the environment's."""
    return url or os.environ.get(VARIABLE)


class Notifier:
    """Tells a webhook about one sweep. A message that cannot be sent is a warning, and never stops the sweep."""

    def __init__(self, url: str | None, name: str, warn: Callable[[str], None]) -> None:
        """With no URL here or in the environment, it sends nothing."""
        self._url = webhook(url)
        self.name = name
        self.warn = warn
        self._stalls: dict[str, list[float]] = defaultdict(list)  # when each cause was posted, in monotonic seconds

    def ended(self, summary: Mapping[str, Any]) -> None:
        """`summary` is what `status --json` prints."""
        state, best = summary["state"], summary["best"]
        lines = [f"The sweep {self.name} is {state}."]
        if state == "failed":
            lines = [f"The sweep {self.name} has failed."]
        for trial in summary["trials"]:
            if trial["id"] in best.values():
                lines.append(f"{trial['model']}: {trial['id']} won{_auroc(summary, trial)}.")
        lines += summary["warnings"]
        self._post(state, lines, best=best)

    def failed(self, error: BaseException) -> None:
        """An error's own words stay in the terminal, since they may name a patient's file."""
        self._post("failed", [f"The sweep {self.name} has failed with {type(error).__name__}."])

    def is_quiet(self, cause: str) -> bool:
        """Workers that hang together, or a store that comes and goes, must not flood the channel."""
        ages = [age for posted in self._stalls[cause] if (age := time.monotonic() - posted) < 3600]
        return bool(ages) and ages[-1] < QUIET[min(len(ages), len(QUIET)) - 1]

    def stalled(self, why: str, cause: str = "") -> None:
        """Returns at once, so that the driver may call it."""
        if self._url and not self.is_quiet(cause):
            self._stalls[cause].append(time.monotonic())
            lines = [f"The sweep {self.name} has stalled.", without_secrets(why)]
            threading.Thread(target=self._post, args=["stalled", lines], name="notify").start()

    def _post(self, event: str, lines: list[str], **fields: Any) -> None:
        if not self._url:
            return
        if event in ("failed", "stalled"):
            lines = [*lines, f"`jemsweep status {self.name}` and `jemsweep logs {self.name}` say more."]
        text = "\n".join(lines)[:MAX_TEXT]
        card = _adaptive_card(text) if TEAMS_WORKFLOW.search(self._url) else {}
        problem = _send(self._url, {"text": _as_plain_text(text), "sweep": self.name, "event": event, **fields, **card})
        if problem:
            self.warn(f"Warning: the message to `notify` was not sent: {problem}.")


def _auroc(summary: Mapping[str, Any], winner: Mapping[str, Any]) -> str:
    """As the report's headline has it, or else the winner's own on validation data."""
    for row in summary["headline"]:
        if winner["id"] in row["trials"] and "test/auroc" in row["metrics"]:
            return f"; test/auroc {spelt(row['metrics']['test/auroc'])}"
    own = winner["metrics"].get("val/auroc")
    return "" if own is None else f"; val/auroc {own:.3f}"


def _as_plain_text(text: str) -> str:
    """Slack would read a class named `<!channel>` as a call to everyone."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _adaptive_card(text: str) -> dict[str, Any]:
    """A workflow of Teams posts only a message's cards. A `TextRun`, unlike a `TextBlock`, is not read as Markdown."""
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in text.splitlines()]
    card = {"$schema": CARD_SCHEMA, "type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _send(url: str, message: dict[str, Any]) -> str | None:
    """Returns what went wrong, if anything did, in words that hold no part of the URL."""
    import requests

    problem = None
    for attempt in range(TRIES):
        time.sleep(attempt / 2)
        try:
            # A redirect would turn the POST into a GET, and seem to succeed.
            with requests.post(url, json=message, timeout=TIMEOUT, allow_redirects=False, stream=True) as answer:
                status = answer.status_code
        except requests.ReadTimeout:
            return "its server did not answer in time"  # it may have arrived, so it is not sent twice
        except requests.ConnectionError:
            problem = "its server cannot be reached"
            continue
        except (requests.RequestException, ValueError):
            return "the URL is not valid"
        if status < 300:
            return None
        problem = f"its server answered with status {status}"
        if status < 500 and status != 429:
            break
    return problem
