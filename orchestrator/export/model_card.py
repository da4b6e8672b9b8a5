"""The page in a pulled folder that tells a person what the model is."""

import re

from search_spaces.documents import flattened
from trainables.evaluation.review import SHARE
from trainables.inference.manifest import ModelManifest
from trainables.settings import Network
from trainables.settings.parsing import parse_training

MODEL_CARD = "MODEL_CARD.md"


def model_card(manifest: ModelManifest) -> str:
    channels, size, _ = manifest.shape
    fingerprint = manifest.fingerprints["data"]
    references = parse_training(manifest.settings).references
    lines = [
        f"# {manifest.sweep}: {manifest.trial}, epoch {manifest.epoch}",
        "",
        "A research model from jemsweep. It is not a medical device, and must not decide on anyone's care.",
        *["It is only the best so far, of a sweep that had not finished."] * manifest.provisional,
        *["Its sampler had stalled: it classifies, but its `logpx` is no density."] * manifest.stalled,
        *[f"It needs your own code, and loads only with `--allow-code`: {_listed(references)}."] * bool(references),
        "",
        f"- Method: {_code(manifest.settings['method'])}, on {_code(manifest.settings['network']['name'])}",
        f"- Classes: {_listed(manifest.classes)}",
        f"- Images: {size} × {size} px, {'grey' if channels == 1 else 'colour'}",
        f"- Data: {_listed(manifest.data.paths)}, fingerprint `{fingerprint}`, split with seed {manifest.seed}",
        f"- Settings that are not off: {_listed(_settings(manifest))}",
        "",
        *_figures(manifest),
        *_thresholds(manifest),
    ]
    return "\n".join(lines) + "\n"


def _settings(manifest: ModelManifest) -> list[str]:
    network = manifest.settings["network"]
    shown = {key: value for key, value in network.items() if key in Network.keys_of(network["name"])}
    flat = flattened(manifest.settings | {"network": shown, "guard": None})
    return [f"{key}={value}" for key, value in flat if value]


def _figures(manifest: ModelManifest) -> list[str]:
    tested = "test/auroc" in manifest.metrics
    lines = ["## Test figures" if tested else "## Validation figures (it has not been tested)", ""]
    lines += ["| Figure | Value | 95% interval over patients |", "| --- | --- | --- |"]
    for name in (f"{'test' if tested else 'val'}/{figure}" for figure in ("auroc", "accuracy", "ece", "ood/auroc")):
        if name in manifest.metrics:
            interval = "{:.3f} to {:.3f}".format(*manifest.intervals[name]) if name in manifest.intervals else ""
            lines.append(f"| {name} | {manifest.metrics[name]:.3f} | {interval} |")
    return lines


def _thresholds(manifest: ModelManifest) -> list[str]:
    if not manifest.review:
        return []
    at = manifest.review.at()
    shares = ", ".join(f"{share:.0%} of `{name}`" for name, share in manifest.reviewed.items())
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
