"""The page in a pulled folder that tells a person what the model is."""

import re

from search_spaces.documents import flattened
from trainables.card import Card
from trainables.parsing import parse_training
from trainables.review import SHARE
from trainables.settings import Network

MODEL_CARD = "MODEL_CARD.md"


def model_card(card: Card) -> str:
    channels, size, _ = card.shape
    references = parse_training(card.settings).references
    lines = [
        f"# {card.sweep}: {card.trial}, epoch {card.epoch}",
        "",
        "A research model from jemsweep. It is not a medical device, and must not decide on anyone's care.",
        *["It is only the best so far, of a sweep that had not finished."] * card.provisional,
        *["Its sampler had stalled: it classifies, but its `logpx` is no density."] * card.stalled,
        *[f"It needs your own code, and loads only with `--allow-code`: {_listed(references)}."] * bool(references),
        "",
        f"- Method: {_code(card.settings['method'])}, on {_code(card.settings['network']['name'])}",
        f"- Classes: {_listed(card.classes)}",
        f"- Images: {size} × {size} px, {'grey' if channels == 1 else 'colour'}",
        f"- Data: {_listed(card.data.paths)}, fingerprint `{card.fingerprints['data']}`, split with seed {card.seed}",
        f"- Settings that are not off: {_listed(_settings(card))}",
        "",
        *_figures(card),
        *_thresholds(card),
    ]
    return "\n".join(lines) + "\n"


def _settings(card: Card) -> list[str]:
    network = card.settings["network"]
    shown = {key: value for key, value in network.items() if key in Network.keys_of(network["name"])}
    flat = flattened(card.settings | {"network": shown, "guard": None})
    return [f"{key}={value}" for key, value in flat if value]


def _figures(card: Card) -> list[str]:
    tested = "test/auroc" in card.metrics
    lines = ["## Test figures" if tested else "## Validation figures (it has not been tested)", ""]
    lines += ["| Figure | Value | 95% interval over patients |", "| --- | --- | --- |"]
    for name in (f"{'test' if tested else 'val'}/{figure}" for figure in ("auroc", "accuracy", "ece", "ood/auroc")):
        if name in card.metrics:
            interval = "{:.3f} to {:.3f}".format(*card.intervals[name]) if name in card.intervals else ""
            lines.append(f"| {name} | {card.metrics[name]:.3f} | {interval} |")
    return lines


def _thresholds(card: Card) -> list[str]:
    if not card.review:
        return []
    at = card.review.at()
    shares = ", ".join(f"{share:.0%} of `{name}`" for name, share in card.reviewed.items())
    return [
        "",
        "## Review",
        "",
        f"`predict` asks a person when `{at.score}` is under {at.familiarity:.4g} (foreign), or the top probability",
        f"is under {at.confidence:.4g} (unsure). Together these catch {SHARE:.0%} of the validation images.",
        *[f"They caught {shares}."] * bool(shares),
    ]


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(_code, names)) or "none"


def _code(text: str) -> str:
    """Users' text as a code span, in which Markdown and HTML mean nothing."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * ("`" in text)
    return f"{fence}{space}{' '.join(text.splitlines())}{space}{fence}"
