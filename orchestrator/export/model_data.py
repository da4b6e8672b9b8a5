"""The data that a pulled model is scored on, wherever that now is: at its path, on S3 or in the store."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirrored
from orchestrator.inputs.staging import on_this_machine, staged_inputs
from orchestrator.records.storage import Records
from orchestrator.store import DEFAULT_STORE, open_store
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.data.decoded_set import DecodedSet
from trainables.data.new_sets import labelled_set, unlabelled_set
from trainables.data.prepare import prepare
from trainables.data.prepared import Prepared
from trainables.errors import InputError, JemsweepError, some
from trainables.inference.image_list import NO_RANGE
from trainables.inference.manifest import Member, ModelManifest
from trainables.settings.references import is_reference
from trainables.settings.sources import Data, Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelData:
    """Makes a model's own splits again, and reads further sets as the model was trained to read them."""

    manifest: ModelManifest
    allow_code: bool
    store: str | None

    def split(self, name: str, path: str | None = None, ood: Mapping[str, str] | None = None) -> tuple[Split, bool]:
        """The split on which the sweep scored the model, or else the set at `path`, with further OOD sets.

        Also says whether all of the sweep's own OOD sets are still there.
        """
        prepared = self._moved_data(path) if path else self._own_data()
        if prepared and self._is_own(prepared):
            split, has_every_ood_set = self._recorded(prepared, name)
        elif path:
            split, has_every_ood_set = self._another(path, name), True
        else:
            raise InputError(
                f"{self.manifest.data.paths[0]} is not the data that this model was trained with: "
                "images or labels differ. To score it as another set, name it with --data."
            )
        added = {key: self._further_ood(key, ood_path) for key, ood_path in (ood or {}).items()}
        return replace(split, ood=split.ood | added), has_every_ood_set

    def trainings(self) -> list[TrainingData]:
        """What the model was trained and validated on; for an ensemble, what each member was."""
        manifest, prepared = self.manifest, self._own_data()
        if not self._is_own(prepared):
            raise InputError(f"The images or labels at {manifest.data.paths[0]} have changed since the sweep.")
        trained: Sequence[Member | ModelManifest] = manifest.members or [manifest]
        return [self._split_of(one, prepared).training(manifest.data.fraction) for one in trained]

    def site(self, path: str) -> ImageSet:
        """A set's labelled images, to calibrate on. Those that it has set aside for testing stay aside."""
        prepared = self._moved_data(path)
        if prepared and self._is_own(prepared):
            log.warning("%s is the data that the model was trained with, so only its validation part is used.", path)
            return self._split_of(self.manifest, prepared).split("val").images
        part = self._further_labelled(path)
        for_testing = part.table["split"] == "test"
        if for_testing.any() and not for_testing.all():
            log.warning("Left out %d of %s: they are its test part.", for_testing.sum(), path)
            return part.images(~for_testing, self.manifest.classes)
        return part.images(classes=self.manifest.classes)

    def _is_own(self, prepared: Prepared) -> bool:
        return prepared.fingerprints["data"] == self.manifest.fingerprints["data"]

    def _split_of(self, trained: Member | ModelManifest, prepared: Prepared) -> Prepared:
        manifest = self.manifest
        if trained.fold:
            return prepared.for_fold(manifest.seed, trained.fold, manifest.folds, manifest.fold_by)
        return prepared.for_repeat(manifest.seed, trained.repeat)

    def _own_data(self) -> Prepared:
        manifest = self.manifest
        if not any(source.missing() for source in (manifest.data, *manifest.ood.values())):
            return self._prepared(manifest.data)

        with suppress(JemsweepError):
            records = Records(open_store(self.store or DEFAULT_STORE), manifest.sweep)
            inputs = staged_inputs(records)
            if inputs and manifest.model in inputs.prepared:
                return on_this_machine(records, inputs, manifest.model).first

        gone = manifest.data.missing()
        if gone:
            raise InputError(f"The model's data is no longer at {gone}. Say where it is now with --data PATH.")
        return self._prepared(manifest.data)

    def _moved_data(self, path: str) -> Prepared | None:
        """None if it could not be trained on, which another set need not be."""
        try:
            return self._prepared(replace(self.manifest.data, path=path, images=self._images_folder))
        except InputError:
            return None

    @property
    def _images_folder(self) -> str | None:
        """Where the training sheet's images were looked up, if that is still there."""
        folder = self.manifest.data.images
        return folder if folder and (folder.startswith("s3://") or Path(folder).exists()) else None

    def _prepared(self, data: Data) -> Prepared:
        ood = {key: source for key, source in self.manifest.ood.items() if not source.missing()}
        code = [path for source in (data, *ood.values()) for path in source.paths if is_reference(path)]
        if code and not self.allow_code:
            raise InputError(f"The model's data comes from your own code ({some(code)}). To run it, add --allow-code.")

        preprocessing = self.manifest.known_preprocessing
        data = replace(data, size=preprocessing.size, channels=1 if preprocessing.channels == 1 else 3)
        ood = {key: mirrored(source) for key, source in ood.items()}
        seed, robust = self.manifest.seed, self.manifest.robust
        return prepare(mirrored(data), ood, seed, reading=preprocessing.reading, robust=robust)

    def _recorded(self, prepared: Prepared, name: str) -> tuple[Split, bool]:
        manifest = self.manifest
        if prepared.read_differently:
            log.warning(
                "The release that trained this model read %d of these files to other pixels, so its metrics now differ "
                "from the sweep's: %s.",
                len(prepared.read_differently),
                some(prepared.read_differently, 3),
            )
        needed = [key for key, source in manifest.ood.items() if name == "test" or source.use == "search"]
        same = [key for key in needed if prepared.fingerprints.get(f"ood.{key}") == manifest.fingerprints[f"ood.{key}"]]
        for key in sorted(set(needed) - set(same)):
            log.warning("The OOD set %r has moved or changed, so it is left out, as is the mean over the sets.", key)

        if name == "val":
            prepared = self._split_of(manifest, prepared)
        split = prepared.split(name)
        if same == needed:
            return split, True
        return replace(split, ood={key: split.ood[key] for key in same}, unsteered=()), False

    def _another(self, path: str, name: str) -> Split:
        part = self._further_labelled(path)
        rows = part.table["split"] == name
        scored = f"its own {name} part is" if rows.any() else "all its images are"
        log.warning("%s is not the data that the model was trained with, so %s scored.", path, scored)
        return Split(part.images(rows if rows.any() else None, self.manifest.classes))

    def _further_labelled(self, path: str) -> DecodedSet:
        if is_reference(path):
            find_code(str(Path.cwd()))
        source = _like(self.manifest.data, path)
        try:
            part = self._labelled(source)
        except InputError as error:
            if not self._images_folder:
                raise
            try:  # a sheet that has no images beside it may name further ones in the training sheet's folder
                part = self._labelled(replace(source, images=self._images_folder))
            except InputError:
                raise error from None
        self._report(part, path)
        return part

    def _labelled(self, source: Source) -> DecodedSet:
        manifest = self.manifest
        return labelled_set(
            mirrored(source), manifest.known_preprocessing, manifest.classes, manifest.multilabel, manifest.data.groups
        )

    def _further_ood(self, name: str, path: str) -> ImageSet:
        """One of the sweep's own OOD sets, by its name or its path, is read as the sweep read it."""
        preprocessing = self.manifest.known_preprocessing
        own_sets = {key: source for key, source in self.manifest.ood.items() if source.paths}
        by_path = (source for source in own_sets.values() if Path(source.paths[0]) == Path(path).absolute())
        own = next(by_path, own_sets.get(name))
        if own:
            source = replace(_like(own, path), classes=own.classes)
            if own.images and not own.missing():
                source = replace(source, images=own.images)
            preprocessing = replace(preprocessing, pixel_range=own.pixel_range, detected_range=None)
            preprocessing = replace(preprocessing, fit=own.fit or preprocessing.fit)
        else:
            source = _like(self.manifest.data, path)
        part = unlabelled_set(mirrored(source), preprocessing)
        self._report(part, path)
        return part.images()

    def _report(self, part: DecodedSet, path: str) -> None:
        for reason, count in part.dropped.items():
            log.warning("Left out %d of %s: %s.", count, path, reason)
        if self.manifest.lacks_detected_range and path.lower().endswith((".npz", ".npy")):
            log.warning(NO_RANGE)


def _like(source: Source, path: str) -> Source:
    """Another path, read with the same options. What names the first one's own files and classes is left out."""
    options = {field.name: source.at(field.name) for field in fields(Source)}
    return replace(Source(**options), path=path, images=None, classes=None, patient_pattern=None)
