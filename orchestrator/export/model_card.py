"""The page in a pulled folder that tells a person what the model is."""

import re
from collections.abc import Iterator, Sequence

from search_spaces.documents import flattened
from trainables.evaluation.metric_names import headline
from trainables.evaluation.review import SHARE
from trainables.inference.manifest import ModelManifest
from trainables.settings import Network
from trainables.settings.parsing import parse_training

MODEL_CARD = "MODEL_CARD.md"


def model_card(manifest: ModelManifest) -> str:
    sections = [_introduction(manifest), _facts(manifest), _metrics(manifest), _review(manifest)]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _introduction(manifest: ModelManifest) -> Iterator[str]:
    yield f"# {manifest.sweep}: {manifest.trial}, epoch {manifest.epoch}"
    yield ""
    yield "A research model from jemsweep. It is not a medical device, and must not decide on anyone's care."
    if manifest.provisional:
        yield "It is only the best so far, of a sweep that had not finished."
    if manifest.stalled:
        yield "Its sampler had stalled: it classifies, but its `logpx` is no density."
    references = parse_training(manifest.settings).references
    if references:
        yield f"It needs your own code, and loads only with `--allow-code`: {_listed(references)}."


def _facts(manifest: ModelManifest) -> Iterator[str]:
    fingerprint = manifest.fingerprints["data"]
    yield f"- Method: {_code(manifest.settings['method'])}, on {_code(manifest.settings['network']['name'])}"
    yield f"- Classes: {_listed(manifest.classes)}"
    yield f"- Images: {_images(manifest)}"
    yield f"- Data: {_listed(manifest.data.paths)}, fingerprint `{fingerprint}`, split with seed {manifest.seed}"
    yield f"- Settings that are not off: {_listed(_settings(manifest))}"


def _images(manifest: ModelManifest) -> str:
    preprocessing = manifest.known_preprocessing
    size = preprocessing.size
    described = f"{size} × {size} px, {'grey' if preprocessing.channels == 1 else 'colour'}"
    if preprocessing.pixel_range:
        return described + "; stored values run from {:g} (black) to {:g} (white)".format(*preprocessing.pixel_range)
    if preprocessing.detected_range:
        return described + "; its training arrays ran from {:g} to {:g}".format(*preprocessing.detected_range)
    if manifest.lacks_detected_range:
        return described + "; the range of its training arrays was not recorded"
    return described


def _settings(manifest: ModelManifest) -> list[str]:
    network = manifest.settings["network"]
    applying = {key: value for key, value in network.items() if key in Network.keys_of(network["name"])}
    settings = flattened(manifest.settings | {"network": applying, "guard": None})
    return [f"{key}={value}" for key, value in settings if value]


def _metrics(manifest: ModelManifest) -> Iterator[str]:
    is_tested = "test/auroc" in manifest.metrics
    yield "## Test metrics" if is_tested else "## Validation metrics (it has not been tested)"
    yield ""
    yield "They are those of this one training, and not the mean over its repeats."
    unsteered = [name for name, source in manifest.ood.items() if source.use == "test"]
    if is_tested and unsteered:
        yield f"The OOD sets that did not steer the search are: {_listed(unsteered)}."
    yield ""
    yield "| Metric | Name | Value | 95% interval over patients |"
    yield "| --- | --- | --- | --- |"
    for name, label in headline("test" if is_tested else "val", manifest.metrics).items():
        interval = "{:.3f} to {:.3f}".format(*manifest.intervals[name]) if name in manifest.intervals else ""
        yield f"| {label} | {name} | {manifest.metrics[name]:.3f} | {interval} |"


def _review(manifest: ModelManifest) -> Iterator[str]:
    if not manifest.review:
        return
    thresholds = manifest.review.at()
    yield "## Review"
    yield ""
    yield f"`predict` asks a person when `{thresholds.score}` is under {thresholds.familiarity:.4g} (foreign),"
    yield f"or when the top probability is under {thresholds.confidence:.4g} (unsure)."
    yield f"Together these catch {SHARE:.0%} of the validation images."
    if manifest.reviewed:
        shares = ", ".join(f"{share:.0%} of `{name}`" for name, share in manifest.reviewed.items())
        yield f"They caught {shares}."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_code, names)) or "none"


def _code(text: str) -> str:
    """Users' text as a code span, in which Markdown and HTML mean nothing."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    space = " " if longest_run else ""
    return f"{fence}{space}{' '.join(text.splitlines())}{space}{fence}"
