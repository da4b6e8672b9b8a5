"""A pulled model and the data that it is scored on, wherever that now is: at its path, on S3 or in the store."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirrored
from orchestrator.inputs.staging import on_this_machine, staged_inputs
from orchestrator.records.sweep import Records
from orchestrator.store import open_store
from trainables.data.dataset import Split
from trainables.data.prepare import prepare, whole_set
from trainables.data.prepared import Prepared
from trainables.errors import InputError, JemsweepError, some
from trainables.evaluation.review import NO_THRESHOLDS, SHARE, Review
from trainables.inference.manifest import ModelManifest, read_manifest
from trainables.inference.model import Model
from trainables.inference.predict import Screener
from trainables.settings.references import is_reference
from trainables.settings.sources import Data, Source

log = logging.getLogger(__name__)


class PulledModel:
    def __init__(self, folder: Path, allow_code: bool = False, mc_dropout: int | None = None, store: str | None = None):
        self.manifest = manifest = read_manifest(folder)
        self.allow_code, self.store = allow_code, store or manifest.store
        if allow_code:
            find_code(str(Path.cwd()))
        self.model, self.review = Model.load(folder, manifest, allow_code), manifest.review
        if mc_dropout:
            self.model, self.review = self.model.with_dropout(mc_dropout), None

    def screener(
        self, share: float = SHARE, min_confidence: float | None = None, min_familiarity: float | None = None
    ) -> Screener:
        """With the thresholds for that share of the validation images, but for those that are given."""
        thresholds = NO_THRESHOLDS
        if review := self.review or self._review_from_data():
            thresholds = review.at(share)
        given = {"confidence": min_confidence, "familiarity": min_familiarity}
        thresholds = replace(thresholds, **{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
        return Screener(self.model, thresholds, self.manifest.data.pixel_range)

    def split(self, name: str, data: str | None = None, ood: Mapping[str, str] | None = None) -> tuple[Split, bool]:
        """The split on which the sweep scored it, or else another set; and whether its own OOD sets are all there."""
        manifest, prepared = self.manifest, None
        if data:
            with suppress(InputError):  # another set need not be fit for training
                prepared = self._prepared(_moved(manifest, data))
        else:
            prepared = self._own_data()
        if prepared and prepared.fingerprints["data"] == manifest.fingerprints["data"]:
            split, whole = _recorded(manifest, prepared, name)
        elif data:
            split, whole = self._another(data, name), True
        else:
            raise InputError(
                f"{manifest.data.paths[0]} is not the data that this model was trained with: images or labels differ. "
                "To score it as another set, name it with --data."
            )
        added = {
            key: whole_set(mirrored(Source(path=path)), manifest.shape).images() for key, path in (ood or {}).items()
        }
        return Split(split.images, split.ood | added), whole

    def _own_data(self) -> Prepared:
        manifest = self.manifest
        if not any(source.missing() for source in (manifest.data, *manifest.ood.values())):
            return self._prepared(manifest.data)
        with suppress(JemsweepError):
            records = Records(open_store(self.store or "sweeps"), manifest.sweep)
            if (inputs := staged_inputs(records)) and manifest.model in inputs.prepared:
                return on_this_machine(records, inputs, manifest.model).first
        if gone := manifest.data.missing():
            raise InputError(f"The model's data is no longer at {gone}. Say where it is now with --data PATH.")
        return self._prepared(manifest.data)

    def _prepared(self, data: Data) -> Prepared:
        manifest = self.manifest
        ood = {key: source for key, source in manifest.ood.items() if not source.missing()}
        code = [path for source in (data, *ood.values()) for path in source.paths if is_reference(path)]
        if code and not self.allow_code:
            raise InputError(f"The model's data comes from your own code ({some(code)}). To run it, add --allow-code.")
        data = replace(data, size=manifest.shape[1], channels=1 if manifest.shape[0] == 1 else 3)
        return prepare(mirrored(data), {key: mirrored(source) for key, source in ood.items()}, manifest.seed)

    def _another(self, path: str, name: str) -> Split:
        manifest = self.manifest
        if is_reference(path):
            find_code(str(Path.cwd()))
        part = whole_set(mirrored(Source(path=path)), manifest.shape, manifest.classes)
        rows = part.table["split"] == name
        scored = f"its own {name} part is" if rows.any() else "all its images are"
        log.warning("%s is not the data that the model was trained with, so %s scored.", path, scored)
        for reason, count in part.dropped.items():
            log.warning("Left out %d: %s.", count, reason)
        return Split(part.images(rows if rows.any() else None, manifest.classes))

    def _review_from_data(self) -> Review | None:
        """For a model of format 1, and for one that is asked by MC dropout."""
        try:
            return Review.fit(self.model.predict(self.split("val")[0].images).scores, self.model.own_score)
        except InputError as error:
            log.warning("%s\nWithout it there are no thresholds, so only your own send an image to review.", error)
            return None


def _moved(manifest: ModelManifest, path: str) -> Data:
    images = manifest.data.images
    return replace(manifest.data, path=path, images=images if images and Path(images).exists() else None)


def _recorded(manifest: ModelManifest, prepared: Prepared, name: str) -> tuple[Split, bool]:
    split = prepared.for_repeat(manifest.seed, manifest.repeat).split(name)
    needed = [key for key, source in manifest.ood.items() if name == "test" or source.use == "search"]
    same = [key for key in needed if prepared.fingerprints.get(f"ood.{key}") == manifest.fingerprints[f"ood.{key}"]]
    for key in sorted(set(needed) - set(same)):
        log.warning("The OOD set %r has moved or changed, so it is left out, and so is the mean over the sets.", key)
    return Split(split.images, {key: split.ood[key] for key in same}), same == needed
