"""The page in a pulled folder that tells a person what the model is."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from search_spaces.documents import flattened
from trainables.data.checks import alarms
from trainables.evaluation import external
from trainables.evaluation.metric_names import METRICS, headline
from trainables.evaluation.review import SHARE
from trainables.inference.manifest import FittedSummary, ModelManifest
from trainables.inference.permission import code_to_predict
from trainables.settings import Network
from trainables.settings.parsing import parse_training
from trainables.settings.seen import seen_note, seen_sets
from trainables.settings.sources import UNLABELLED

MODEL_CARD = "MODEL_CARD.md"


def model_card(manifest: ModelManifest) -> str:
    is_tested = "test/auroc" in manifest.metrics
    metrics = "Test metrics" if is_tested else "Validation metrics (it has not been tested)"
    sections = {
        f"# {manifest.sweep}: {manifest.name}": [*_introduction(manifest), "", *_facts(manifest)],
        f"## {'Metrics' if manifest.members else metrics}": list(_metrics(manifest, is_tested)),
        "## Review": list(_review(manifest)),
        "## Calibration and operating points": list(_calibration(manifest)),
    }
    return "\n".join("\n".join([heading, "", *lines, ""]) for heading, lines in sections.items() if lines)


def _introduction(manifest: ModelManifest) -> Iterator[str]:
    yield "A research model from jemsweep. It is not a medical device, and must not decide on anyone's care."
    if alarm := alarms.alarm(manifest.shortcuts, _code):
        yield from ("", f"**{alarms.LEAD}** {alarm}", "")
    if failed := manifest.failures(_code):
        yield from ("", f"**Alarm: {external.LEAD}** In its tests, {'; '.join(failed)}. {external.ADVICE}", "")
    if manifest.provisional:
        yield "It is only the best so far, of a sweep that had not finished."
    if manifest.stalled:
        yield "Its sampler had stalled: it classifies, but its `logpx` is no density."
    references = code_to_predict(parse_training(manifest.settings))
    if references:
        yield f"It needs your own code, and loads only with `--allow-code`: {_listed(references)}."


def _facts(manifest: ModelManifest) -> Iterator[str]:
    fingerprint = manifest.fingerprints["data"]
    settings = manifest.settings
    method, network = settings.get("loop") or settings["method"], settings.get("model") or settings["network"]["name"]
    recipe = f" by the recipe {_code(manifest.recipe)}" if manifest.recipe else ""
    yield f"- Method: {_code(method)}{recipe}, on {_code(network)}"
    kind = "Findings, of which an image may have any number" if manifest.multilabel else "Classes"
    yield f"- {kind}: {_listed(manifest.classes)}"
    if manifest.positive is not None:
        yield f"- Positive class: {_code(manifest.classes[manifest.positive])}"
    yield f"- Images: {_images(manifest)}"
    yield f"- Data: {_listed(manifest.data.paths)}, fingerprint `{fingerprint}`, split with seed {manifest.seed}"
    yield f"- Shortcut checks, as AUROCs of which 0.5 is chance: {_shortcuts(manifest)}"
    data, uses_unlabelled = manifest.data, parse_training(manifest.settings).uses_unlabelled
    if data.labelled:
        others = "it learnt from the others' images without labels" if uses_unlabelled else "the others were not used"
        yield f"- Labels: of at most {data.labelled:,} training patients; {others}"
    if data.unlabelled and uses_unlabelled:
        fingerprint = manifest.fingerprints[UNLABELLED]
        yield f"- Unlabelled images: {_listed(data.unlabelled.paths)}, fingerprint `{fingerprint}`"
    yield f"- Settings that are not off: {_listed(_settings(manifest))}"


def _shortcuts(manifest: ModelManifest) -> str:
    checked = alarms.checked(manifest.shortcuts)
    figures = [f"{found['auroc']:.2f} from {alarms.source_of(name, found, _code)}" for name, found in checked.items()]
    return ", ".join(figures) or "not checked"


def _images(manifest: ModelManifest) -> str:
    preprocessing = manifest.preprocessing
    size = preprocessing.size
    described = f"{size} × {size} px, {'grey' if preprocessing.channels == 1 else 'colour'}"
    if preprocessing.pixel_range:
        return described + "; stored values run from {:g} (black) to {:g} (white)".format(*preprocessing.pixel_range)
    if preprocessing.detected_range:
        return described + "; its training images ran from {:g} to {:g}".format(*preprocessing.detected_range)
    return described


def _settings(manifest: ModelManifest) -> list[str]:
    network = manifest.settings.get("network", {})  # a loop has none
    applying = {key: value for key, value in network.items() if key in Network.keys_of(network["name"])}
    settings = flattened(manifest.settings | {"network": applying, "guard": None})
    ignored = tuple(f"{key}." for key in parse_training(manifest.settings).ignored())
    return [f"{key}={value}" for key, value in settings if value and not f"{key}.".startswith(ignored)]


def _metrics(manifest: ModelManifest, is_tested: bool) -> Iterator[str]:
    if manifest.members:
        yield "The ensemble has not been tested as one model. `jemsweep evaluate` scores it."
        return
    yield "They are those of this one training, and not the mean over its repeats."
    unsteered = [name for name, source in manifest.ood.items() if source.use == "test"]
    if is_tested and unsteered:
        yield f"The OOD sets that did not steer the search are: {_listed(unsteered)}."
    if seen := seen_sets(manifest.ood, parse_training(manifest.settings)):
        yield seen_note("this model", list(map(_code, seen)))
    yield ""
    yield "| Metric | Name | Value | 95% interval over patients |"
    yield "| --- | --- | --- | --- |"
    for name, label in _shown_metrics(manifest, "test" if is_tested else "val").items():
        interval = "{:.3f} to {:.3f}".format(*manifest.intervals[name]) if name in manifest.intervals else ""
        yield f"| {label} | {_cell(name)} | {manifest.metrics[name]:.3f} | {interval} |"


def _shown_metrics(manifest: ModelManifest, split: str) -> dict[str, str]:
    """Their recorded names and their labels."""
    others = {f"{split}/calibrated/ece": "ECE, calibrated"}
    others |= {f"{split}/ood/{name}/combined/auroc": "OOD AUROC of the review's score" for name in manifest.ood}
    others |= {f"hidden/{part}/auroc": f"AUROC with the {part} hidden" for part in ("centre", "border")}
    if radius := manifest.metrics.get(f"{split}/adversarial/radius"):
        others[f"{split}/adversarial/accuracy"] = f"accuracy under attack, at an L2 radius of {radius:g} in [−1, 1]"
    others[f"{split}/samples/kid"] = "KID of its samples"
    others[f"{split}/samples/copies"] = "share of its samples that copy a training image"
    others |= {f"{split}/{name}": "your own" for name in parse_training(manifest.settings).own_metrics}
    if manifest.multilabel:
        others |= {f"{split}/auroc/{name}": "AUROC of one finding" for name in manifest.classes}
    for prefix, metric in product([f"external/{name}" for name in manifest.external_sets], external.JUDGED):
        whole, label = f"{prefix}/{metric}", f"{METRICS[metric].label} on an external set"
        by_class = metric != "auroc" and manifest.task.is_binary and manifest.positive is None
        for name in [f"{whole}/{one}" for one in manifest.classes] if by_class else [whole]:
            others[name] = label if metric == "auroc" else f"{label}, at the threshold for a sensitivity of 0.9"
    return headline(split, manifest.metrics) | {name: others[name] for name in others if name in manifest.metrics}


def _review(manifest: ModelManifest) -> Iterator[str]:
    fitted = manifest.fitted
    if fitted and fitted.scores:
        yield f"`predict` asks a person when `combined` is under {SHARE:g} (foreign), as it is for {SHARE:.0%} of the"
        yield f"{_held_out(fitted)}. It also asks when the model is as little confident as for the {SHARE / 2:.1%}"
        yield "of them that it doubts most (unsure)."
    elif manifest.review:
        thresholds = manifest.review.at()
        yield f"It has no detectors. `predict` asks a person when `{thresholds.score}` is under"
        yield f"{thresholds.familiarity:.4g} (foreign), or when the top probability is low (unsure)."
    shares = {name: share for name, share in manifest.reviewed.items() if name.count("/") < 2}
    shares.pop("test/foreign", None)
    if shares and (fitted or manifest.review):
        yield f"That caught {', '.join(f'{share:.0%} of `{name}`' for name, share in shares.items())}."


def _calibration(manifest: ModelManifest) -> Iterator[str]:
    fitted = manifest.fitted
    if not fitted:
        return
    yield f"`predict --calibrated` applies what was fitted on the {_held_out(fitted)}: {fitted.calibration}."
    yield "It holds for patients like those. For another hospital, run `jemsweep calibrate` on its own images."
    usual = "calls each finding as the first column says" if manifest.multilabel else "names the likeliest class"
    yield f"Unless it is given `--sensitivity` or `--specificity`, `predict` {usual}."
    yield "On new images like those, a class reaches a column's target when it is called from this raw probability,"
    yield "which is `p_CLASS` without `--calibrated`. Where they were too few, the target cannot be promised."
    targets = sorted({target for points in fitted.operating_points.values() for target in points})
    if not targets:
        return
    yield ""
    yield f"| Class | {' | '.join(targets)} |"
    yield "| --- " * (1 + len(targets)) + "|"
    for name, points in fitted.operating_points.items():
        thresholds = [f"{points[target]:.6g}" if target in points else "too few" for target in targets]
        yield f"| {_cell(name)} | {' | '.join(thresholds)} |"


def _held_out(fitted: FittedSummary) -> str:
    return f"{fitted.images:,} " + (f"images of {_code(fitted.site)}" if fitted.site else "validation images")


def _cell(text: str) -> str:
    """A bar would end the cell, even within a code span."""
    is_plain = re.fullmatch(r"[\w /,'.-]*", text)
    return text if is_plain else _code(text).replace("|", "\\|")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(_code, names)) or "none"


def _code(text: str) -> str:
    """Users' text as a code span, in which Markdown and HTML mean nothing."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    space = " " if longest_run else ""
    return f"{fence}{space}{' '.join(text.splitlines())}{space}{fence}"
